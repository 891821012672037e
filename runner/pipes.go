package runner

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// pipeDelay bounds the wait for output from a process that has left the group.
const pipeDelay = 2 * time.Second

// pipes carry a program's output. They are our own, so that the program's end is
// seen at once, whoever else holds them.
type pipes struct {
	read, write []*os.File
	closed      chan struct{} // once nobody holds them, and all is copied
}

func pipeOutput(cmd *exec.Cmd, l launch, echo io.Writer) (_ *pipes, err error) {
	p := &pipes{closed: make(chan struct{})}
	var copying sync.WaitGroup
	for _, to := range []io.Writer{l.stdout, l.stderr} {
		var r, w *os.File
		if r, w, err = os.Pipe(); err != nil {
			break
		}
		if p.read, p.write = append(p.read, r), append(p.write, w); echo != nil {
			to = io.MultiWriter(to, echo)
		}
		copying.Go(func() { _, _ = io.Copy(to, r) })
	}
	go func() {
		copying.Wait()
		close(p.closed)
	}()
	if err != nil {
		p.finish()
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = p.write[0], p.write[1]
	return p, nil
}

// started lets go of the ends that the program now has.
func (p *pipes) started() {
	for _, w := range p.write {
		_ = w.Close()
	}
	p.write = nil
}

func (p *pipes) finish() {
	p.started()
	select {
	case <-p.closed:
	case <-time.After(pipeDelay):
	}
	for _, r := range p.read {
		_ = r.Close()
	}
}
