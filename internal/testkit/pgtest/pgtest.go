// Package pgtest starts PostgreSQL servers on loopback, for tests and benchmarks.
package pgtest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Password is that of every server's one role. No output may hold it.
const Password = "hunter2-Zq8"

// ErrMissing occurs when PostgreSQL's programs are not installed, or cannot be run.
var ErrMissing = errors.New("there is no PostgreSQL server here")

// Server is one cluster.
type Server struct {
	Address  string
	Database string
	bin, dir string
	cmd      *exec.Cmd
	exited   chan struct{}
}

func findPrograms() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 || !supported {
		return "", fmt.Errorf("%w: initdb is neither on the PATH nor in /usr/lib/postgresql", ErrMissing)
	}
	if _, err := user.LookupId(strconv.Itoa(os.Geteuid())); err != nil { // As is common in a container.
		return "", fmt.Errorf("%w: initdb refuses a user with no name: %w", ErrMissing, err)
	}
	path, err := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Dir(path), err
}

func prepare() (s *Server, err error) {
	s = &Server{Database: "postgres"}
	s.bin, err = findPrograms()
	if err != nil {
		return nil, err
	} else if s.dir, err = os.MkdirTemp("", "taskjournal-pg-"); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.Address = l.Addr().String()
	return s, errors.Join(l.Close(), giveAway(s.dir))
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C"}, attributes()
	return cmd
}

func (s *Server) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}

// Start makes a new cluster, and starts it with some settings, each as NAME=VALUE.
func Start(settings ...string) (*Server, error) {
	s, err := prepare()
	if err != nil {
		return nil, err
	}
	// Hashing a password costs each connection milliseconds, and one in the clear costs none.
	file := filepath.Join(s.dir, "password")
	err = os.WriteFile(file, []byte(Password), 0o644)
	if err == nil {
		err = s.run("initdb", "-D", s.data(), "-U", "fleet", "--auth=password", "--pwfile", file, "--no-sync", "-E", "UTF8")
	}
	return s.started(err, settings)
}

// Standby starts a copy of s that follows it, under the name standby.
func (s *Server) Standby() (*Server, error) {
	standby, err := prepare()
	if err != nil {
		return nil, err
	}
	return standby.started(standby.run("pg_basebackup", "-D", standby.data(), "-d", s.URL(), "-R", "--checkpoint=fast", "--no-sync"), []string{"cluster_name=standby"})
}

func (s *Server) started(err error, settings []string) (*Server, error) {
	if err == nil {
		err = s.Launch(settings...)
	}
	if err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

// Launch starts a cluster that is not running, and returns when it takes connections.
func (s *Server) Launch(settings ...string) error {
	_, port, _ := net.SplitHostPort(s.Address)
	args := []string{"-D", s.data()}
	for _, setting := range append([]string{"port=" + port, "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"}, settings...) {
		args = append(args, "-c", setting)
	}
	cmd := s.command("postgres", args...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	} else if err := cmd.Start(); err != nil {
		return err
	}
	exited, said, ready := make(chan struct{}), "", false
	s.cmd, s.exited = cmd, exited
	for lines := bufio.NewScanner(stderr); !ready && lines.Scan(); ready = strings.Contains(said, "is ready to accept") {
		said += lines.Text() + "\n"
	}
	go func() {
		_, _ = io.Copy(io.Discard, stderr) // It ends when the last of the server's processes has.
		_ = cmd.Wait()
		close(exited)
	}()
	if !ready {
		return fmt.Errorf("postgres did not start: %s", said)
	}
	return nil
}

// Kill sends SIGKILL to the server's first process, and returns when the others have followed it.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// Exited reports whether the server's processes have all ended, as they do when its log cannot be written.
func (s *Server) Exited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// Remove stops the server at once, and removes its files.
func (s *Server) Remove() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(quit)
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
}

// URL names the servers' database, with the password.
func URL(servers ...*Server) string {
	var hosts []string
	for _, s := range servers {
		hosts = append(hosts, s.Address)
	}
	return "postgres://fleet:" + Password + "@" + strings.Join(hosts, ",") + "/" + servers[0].Database + "?sslmode=disable"
}

// URL names the server's database, with the password.
func (s *Server) URL() string { return URL(s) }

// Ask runs some SQL, and returns the text of its last value.
func (s *Server) Ask(sql string) (value string, err error) {
	ctx := context.Background()
	c, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return "", err
	}
	defer func() { _ = c.Close(ctx) }()
	results, err := c.PgConn().Exec(ctx, sql).ReadAll()
	for _, result := range slices.Backward(results) {
		if len(result.Rows) > 0 {
			return string(result.Rows[0][0]), err
		}
	}
	return "", err
}

// Await returns when a query gives true.
func (s *Server) Await(ctx context.Context, sql string) error {
	for ctx.Err() == nil {
		if value, err := s.Ask(sql); err != nil || value == "t" {
			return err
		}
	}
	return ctx.Err()
}

// Need returns a server of a test's own.
func Need(t *testing.T, settings ...string) *Server {
	t.Helper()
	s, err := Start(settings...)
	check(t, err)
	t.Cleanup(s.Remove)
	return s
}

// Pair starts a primary, and a standby that each of its commits waits for.
func Pair(t *testing.T) (primary, standby *Server) {
	t.Helper()
	primary = Need(t)
	standby, err := primary.Standby()
	check(t, err)
	t.Cleanup(standby.Remove)
	_, err = primary.Ask(`ALTER SYSTEM SET synchronous_standby_names = 'standby'`)
	check(t, err)
	_, err = primary.Ask(`SELECT pg_reload_conf()`)
	check(t, errors.Join(err, primary.Await(t.Context(), `SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'`)))
	return primary, standby
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		tb.Skip(err)
	} else if err != nil {
		tb.Fatal(err)
	}
}

var shared struct {
	sync.Mutex
	server *Server
	count  int
}

// Shared returns a server that a package's tests share, and the URL of a journal there
// that nobody has used. The package's TestMain calls Finish.
func Shared(tb testing.TB) (s *Server, url string) {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		var err error
		shared.server, err = Start()
		check(tb, err)
	}
	shared.count++
	return shared.server, fmt.Sprint(shared.server.URL(), "&journal=j", shared.count)
}

// Finish removes the shared server.
func Finish() {
	if shared.server != nil {
		shared.server.Remove()
	}
}
