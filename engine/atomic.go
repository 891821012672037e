package engine

import (
	"context"
	"fmt"
	"slices"
)

// Batch carries out commands in order as one atomic change: each sees the ones
// before it, and if any is refused, none is stored. The request's key covers
// them all.
type Batch struct {
	Commands []Command
}

type steps []step

func (c Batch) stage(ctx context.Context, e *Engine) (_ Command, err error) {
	c.Commands = slices.Clone(c.Commands)
	for i, command := range c.Commands {
		if c.Commands[i], err = stage(ctx, e, command); err != nil {
			return nil, inBatch(i, err)
		}
	}
	return c, nil
}

func (c Batch) reads() (r reach) {
	for _, command := range c.Commands {
		r = max(r, reads(command))
	}
	return r
}

func (c Batch) defines() bool { return slices.ContainsFunc(c.Commands, defines) }

func (c Batch) prepare(p *preparation) (step, error) {
	if len(c.Commands) == 0 {
		return nil, Errorf(InvalidArgument, "the batch has no commands; give at least one")
	}
	if p.identity != nil {
		p.identity.Write([]byte("batch"))
	}
	all := make(steps, len(c.Commands))
	for i, command := range c.Commands {
		var err error
		switch command.(type) {
		case nil, Batch, *Batch, ImportEvent, *ImportEvent, ClaimTask, *ClaimTask, Expire, *Expire, MissionIntent, *MissionIntent, Erase, *Erase:
			err = Errorf(InvalidArgument, "a batch cannot hold a batch, an import, a claim, an expiry, an intent, an erasure or nothing")
		default:
			all[i], err = command.prepare(p)
		}
		if err != nil {
			return nil, inBatch(i, err)
		}
	}
	return all, nil
}

func inBatch(i int, err error) error { return fmt.Errorf("commands[%d]: %w", i, err) }

func (all steps) run(b *batch, reply *Reply) (err error) {
	*reply, err = all.each(func(s step) (one Reply, err error) {
		err = s.run(b, &one)
		return one, err
	})
	return err
}

func (all steps) recall(r *recollection) (Reply, error) {
	return all.each(func(s step) (Reply, error) { return s.recall(r) })
}

func (all steps) each(do func(step) (Reply, error)) (Reply, error) {
	replies := make([]Reply, len(all))
	for i, s := range all {
		var err error
		if replies[i], err = do(s); err != nil {
			return Reply{}, inBatch(i, err)
		}
	}
	return Reply{Seq: replies[len(replies)-1].Seq, Replies: replies}, nil
}
