package engine_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/base/vfs"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
	"github.com/taskjournal/taskjournal/journal"
)

// failingReads is a file system that fails some of the operations that change
// nothing: those from number first through number last. Zeros fail none.
type failingReads struct {
	vfs.FS
	first, last, count int
	failed             string // the first that was failed
}

func (r *failingReads) attempt(op, name string) error {
	if r.count++; r.count < r.first || r.count > r.last {
		return nil
	}
	if r.failed == "" {
		r.failed = op + " " + name
	}
	errnos := []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.EIO, syscall.EACCES, syscall.ENOMEM}
	return &fs.PathError{Op: op, Path: name, Err: errnos[r.first%len(errnos)]}
}

func (r *failingReads) List(dir string) ([]string, error) {
	if err := r.attempt("list", dir); err != nil {
		return nil, err
	}
	return r.FS.List(dir)
}

func (r *failingReads) Open(name string, mode vfs.Mode) (vfs.File, error) {
	if err := r.attempt("open", name); err != nil {
		return nil, err
	}
	f, err := r.FS.Open(name, mode)
	return failingFile{f, r, name}, err
}

type failingFile struct {
	vfs.File
	reads *failingReads
	name  string
}

func (f failingFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.reads.attempt("read", f.name); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, off)
}

func (f failingFile) Size() (int64, error) {
	if err := f.reads.attempt("seek", f.name); err != nil {
		return 0, err
	}
	return f.File.Size()
}

const simulatedDir = "/journal"

func optionsOn(fsys vfs.FS) engine.Options {
	opts := busy()
	opts.Rig.FS = fsys
	return opts
}

// soundDisk holds a journal with sealed segments, the plain twin of one, two
// snapshots, a tail that reads them, a blob and a key.
func soundDisk(t *testing.T) *simdisk.Disk {
	t.Helper()
	disk := simdisk.New(1)
	fsys := disk.Start()
	e, err := engine.Create(t.Context(), simulatedDir, optionsOn(fsys))
	check(t, err)
	f := &fixture{Engine: e, t: t}
	f.do(engine.SubmitArtifact{Run: "r", Type: "note", Text: new("content")})
	for i := range 40 {
		f.do(create(fmt.Sprint("t", i)))
	}
	check(t, e.Snapshot(t.Context(), false))
	f.do(move("t1", "working"), move("t30", "working"))

	segments, err := fsys.List(simulatedDir + "/log")
	check(t, err)
	var second uint64
	_, err = fmt.Sscanf(strings.TrimLeft(segments[1], "0"), "%d", &second)
	check(t, err)
	var twin []byte
	check(t, e.Log().Scan(t.Context(), journal.Position{}, second-1, func(r *journal.Record) error {
		twin = append(twin, r.Line...)
		return nil
	}))
	check(t, e.Close())
	check(t, vfs.WriteSynced(fsys, simulatedDir+"/log/00000000000000000001.jsonl", vfs.Bytes(twin)))
	return disk
}

// allFiles returns every file under dir, by its path.
func allFiles(t *testing.T, fsys vfs.FS, dir string) map[string]string {
	t.Helper()
	names, err := fsys.List(dir)
	if errors.Is(err, vfs.ErrIrregular) {
		text, err := vfs.ReadFile(fsys, dir, 1<<20)
		check(t, err)
		return map[string]string{dir: string(text)}
	}
	check(t, err)
	all := map[string]string{}
	for _, name := range names {
		maps.Copy(all, allFiles(t, fsys, filepath.Join(dir, name)))
	}
	return all
}

// job is something that a user does. It returns what that user is told.
type job func(ctx context.Context, opts engine.Options) (string, error)

func withEngine(use func(context.Context, *engine.Engine) (string, error)) job {
	return func(ctx context.Context, opts engine.Options) (string, error) {
		e, err := engine.Open(ctx, simulatedDir, opts)
		if err != nil {
			return "", err
		}
		said, err := use(ctx, e)
		return said, errors.Join(err, e.Close())
	}
}

func repairJob(apply bool) job {
	return func(ctx context.Context, opts engine.Options) (string, error) {
		r, err := engine.Repair(ctx, simulatedDir, opts, apply, nil)
		return fmt.Sprint(len(r.Problems), r.Damage, r.Steps, r.Keep, r.LostFrom, r.LostTo, len(r.Remaining)), err
	}
}

var blamesTheFiles = regexp.MustCompile(`damaged|corrupt|inconsistent|differs|no journal|missing`)

var thorough = flag.Bool("thorough", false, "fail each read of a job, and not one in four")

// sweep runs a job once for each of a sample of its reads with that read failing, and again with
// all later ones failing too. The job must either say what it says with no failure,
// or report the failure as such. after then looks at the disk.
func sweep(t *testing.T, disk *simdisk.Disk, run job, after func(fsys vfs.FS) error) {
	t.Helper()
	counter := &failingReads{FS: disk.Clone(0).Start()}
	want, wantErr := run(t.Context(), optionsOn(counter))
	noticed := 0
	for n := 1; n <= counter.count; n++ {
		if !*thorough && n%4 != 1 {
			continue
		}
		for _, last := range []int{n, n + 1<<20} {
			reads := &failingReads{FS: disk.Clone(0).Start(), first: n, last: last}
			opts, warnings := optionsOn(reads), ""
			opts.Warn = func(err error) { warnings += err.Error() + "\n" }
			got, err := run(t.Context(), opts)
			if _, reported := errors.AsType[syscall.Errno](err); reported {
				noticed++
				if engine.AsError(err).Code != engine.Failed || blamesTheFiles.MatchString(err.Error()) {
					t.Fatalf("when %s fails: %s: %v", reads.failed, engine.AsError(err).Code, err)
				}
			} else if got != want || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("when %s fails: got %s, %v\nwant %s, %v", reads.failed, got, err, want, wantErr)
			}
			if blamesTheFiles.MatchString(warnings) {
				t.Fatalf("when %s fails: %s", reads.failed, warnings)
			}
			if err := after(reads.FS); err != nil {
				t.Fatalf("after %s failed: %v", reads.failed, err)
			}
		}
	}
	if noticed == 0 {
		t.Error("no failure was reported")
	}
}

func unchanged(t *testing.T, disk *simdisk.Disk) func(vfs.FS) error {
	t.Helper()
	before := allFiles(t, disk.Start(), simulatedDir)
	return func(fsys vfs.FS) error {
		if !maps.Equal(before, allFiles(t, fsys, simulatedDir)) {
			return errors.New("the journal's files have changed")
		}
		return nil
	}
}

func TestAFailedReadIsNeverDamage(t *testing.T) {
	t.Parallel()
	disk := soundDisk(t)
	for name, run := range map[string]job{
		"query": withEngine(func(ctx context.Context, e *engine.Engine) (string, error) {
			status, err := e.Status(ctx)
			if err != nil {
				return "", err
			}
			page, err := e.Tasks(ctx, engine.TaskListQuery{Limit: 5})
			return fmt.Sprint(status.Head, status.Tasks, status.Attention, len(page.Tasks)), err
		}),
		"artifact": withEngine(func(ctx context.Context, e *engine.Engine) (string, error) {
			artifacts, err := e.Artifacts(ctx, engine.ArtifactQuery{Run: "r"})
			if err != nil {
				return "", err
			}
			found, err := e.FindBlob(ctx, artifacts[0].Blob().Digest)
			if err != nil {
				return "", err
			}
			content, err := e.OpenBlob(ctx, found)
			if err != nil {
				return "", err
			}
			defer content.Close()
			text, err := io.ReadAll(content)
			return string(text), err
		}),
		"verify": func(ctx context.Context, opts engine.Options) (string, error) {
			report, err := engine.Verify(ctx, simulatedDir, opts, nil)
			return fmt.Sprint(report), err
		},
		"backup": func(ctx context.Context, opts engine.Options) (string, error) {
			copied, err := engine.Backup(ctx, simulatedDir, "/backup", opts, nil)
			return fmt.Sprint(copied), err
		},
		"salvage": func(ctx context.Context, opts engine.Options) (said string, err error) {
			err = journal.Salvage(ctx, simulatedDir, journal.Options{Rig: opts.Rig},
				func(r *journal.Record) error { said += fmt.Sprint(r.Seq); return nil },
				func(g journal.Gap) error { said += g.String(); return nil })
			return said, err
		},
		"repair": repairJob(false),
	} {
		t.Run(name, func(t *testing.T) { sweep(t, disk, run, unchanged(t, disk)) })
	}
}

// keeps requires a journal that verifies and has lost none of some records.
func keeps(t *testing.T, fsys vfs.FS, records uint64) error {
	t.Helper()
	report, err := engine.Verify(t.Context(), simulatedDir, optionsOn(fsys), nil)
	if err != nil || !report.OK || report.Records < records || report.Snapshots == 0 {
		return errors.Join(err, fmt.Errorf("verify says %+v", report))
	}
	return nil
}

func TestAWriterLosesNothingToAFailedRead(t *testing.T) {
	t.Parallel()
	disk := soundDisk(t)
	before, err := engine.Verify(t.Context(), simulatedDir, optionsOn(disk.Start()), nil)
	check(t, err)
	write := withEngine(func(ctx context.Context, e *engine.Engine) (string, error) {
		reply, err := e.Do(ctx, engine.Request{Command: batch(move("t20", "working"), engine.SubmitArtifact{Run: "r", Type: "other", Text: new("more")})})
		if err != nil {
			return "", err
		}
		return fmt.Sprint(reply.Seq), e.Snapshot(ctx, false)
	})
	for name, run := range map[string]job{"commit and snapshot": write, "repair": repairJob(true)} {
		t.Run(name, func(t *testing.T) {
			sweep(t, disk, run, func(fsys vfs.FS) error {
				if _, err := fsys.List(simulatedDir + "/quarantine"); err == nil {
					return errors.New("something was set aside")
				}
				if kept := strings.Count(fmt.Sprint(fsys.List(simulatedDir+"/snapshots")), ".manifest"); kept < before.Snapshots {
					return fmt.Errorf("%d of %d snapshots are left", kept, before.Snapshots)
				}
				return keeps(t, fsys, before.Records)
			})
		})
	}
}

func TestARepairCutsNothingForAFailedRead(t *testing.T) {
	t.Parallel()
	disk := soundDisk(t)
	fsys := disk.Start()
	before, err := engine.Verify(t.Context(), simulatedDir, optionsOn(fsys), nil)
	check(t, err)
	// A stray line in the active segment calls for a repair that loses nothing.
	segments, err := fsys.List(simulatedDir + "/log")
	check(t, err)
	active := simulatedDir + "/log/" + segments[len(segments)-1]
	text, err := vfs.ReadFile(fsys, active, 1<<20)
	check(t, err)
	check(t, vfs.WriteSynced(fsys, active, vfs.Bytes(bytes.Replace(text, []byte("\n"), []byte("\nstray\n"), 1))))

	sweep(t, disk, repairJob(true), func(fsys vfs.FS) error {
		if _, err := engine.Repair(t.Context(), simulatedDir, optionsOn(fsys), true, nil); err != nil {
			return err
		}
		report, err := engine.Verify(t.Context(), simulatedDir, optionsOn(fsys), nil)
		if err != nil || !report.OK || report.Records <= before.Records {
			return errors.Join(err, fmt.Errorf("verify says %+v", report))
		}
		return nil
	})
}

func TestAFailedReadDoesNotLetCreateOverwriteALogThatHasLostItsMeta(t *testing.T) {
	disk := simdisk.New(1)
	fsys := disk.Start()
	e, err := engine.Create(t.Context(), simulatedDir, optionsOn(fsys))
	check(t, err)
	(&fixture{Engine: e, t: t}).do(create("t"))
	check(t, e.Close())
	check(t, fsys.Remove(simulatedDir+"/meta.json"))
	same := unchanged(t, disk)

	opts := optionsOn(unlistableLog{fsys})
	if _, err := engine.Open(t.Context(), simulatedDir, opts); !errors.Is(err, syscall.EIO) {
		t.Errorf("Open gave %v", err)
	}
	if _, err := engine.Create(t.Context(), simulatedDir, opts); !errors.Is(err, syscall.EIO) {
		t.Errorf("Create gave %v", err)
	}
	check(t, same(fsys))
}

// unlistableLog is a file system on which every listing of log/ fails, and nothing else.
type unlistableLog struct{ vfs.FS }

func (u unlistableLog) List(dir string) ([]string, error) {
	if filepath.Base(dir) == "log" {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: syscall.EIO}
	}
	return u.FS.List(dir)
}
