// Package postgres keeps journals in PostgreSQL, so that processes on many hosts can
// share one, and the database's replication can keep it through the loss of a machine.
//
//	opts := engine.Options{Backends: postgres.Backends("")}
//	e, err := engine.Open(ctx, "postgres://fleet@db1,db2/work?journal=builds", opts)
//
// Each record is a row with the exact bytes of its line, so hashes, checkpoints and
// bundles are those of the same journal in files. A journal.Tx is one transaction
// that locks the journal's head row, which gives an order with no gap. It commits a
// whole group of commands.
//
// PostgreSQL can show a transaction that no standby has yet, if the wait for the
// standby was cut short. So a writer announces a commit only after it has returned, and
// a reader who finds the head past the last announcement first commits something
// itself: that waits until all before it is as durable as the server promises.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
)

// Backends returns a value for engine.Options.Backends, which takes a name that starts
// with postgres:// or postgresql:// for a connection URL as pgx reads it. Its parameter
// journal picks one of the database's journals, and is "default" if left out.
//
// cacheDir holds this host's snapshots, and how far it has seen each journal. If it is
// empty, it is taskjournal in the user's cache directory.
func Backends(cacheDir string) func(name string) journal.Backend {
	return Options{CacheDir: cacheDir}.Backends()
}

// Options apply to every database that one value of engine.Options.Backends opens.
type Options struct {
	_ [0]func() // It cannot be compared, so that a later release may add a slice or a function.

	// CacheDir is as for [Backends].
	CacheDir string
	// DurableStorage accepts a server whose fsync is off. Set it only for a service that makes each
	// commit durable in storage of its own, as Neon does, since any other server can then lose
	// acknowledged records. A URL's parameter durable_storage, true or false, overrides it.
	DurableStorage bool
}

// Backends is the function [Backends] with these options.
func (o Options) Backends() func(name string) journal.Backend {
	return func(name string) journal.Backend {
		scheme, rest, isURL := strings.Cut(name, "://")
		if !isURL || !strings.EqualFold(scheme, "postgres") && !strings.EqualFold(scheme, "postgresql") {
			return nil
		}
		b := &backend{cacheDir: o.CacheDir, durableStorage: o.DurableStorage, label: "postgres://…"}
		b.invalid = b.parse(rest)
		return b
	}
}

// backend is the journal.Backend for one URL.
type backend struct {
	config   *pgxpool.Config
	name     string // of the journal
	label    string
	hosts    int
	cacheDir string
	invalid  error // why the URL cannot be used, which is reported on first use

	durableStorage bool // as in Options, or as the URL says
}

func invalid(format string, args ...any) error {
	return engine.Errorf(engine.InvalidArgument, format, args...)
}

// parse reads the URL after its scheme. Its errors never quote the URL, since in a malformed one any
// part may be the password.
func (b *backend) parse(rest string) (err error) {
	user, _, hasUser := strings.Cut(rest, "@")
	b.config, err = pgxpool.ParseConfig("postgres://" + rest)
	if err != nil || strings.Count(rest, "@") > 1 || hasUser && strings.ContainsAny(user, "/?#") {
		return invalid("the database's URL is not valid, or names a file that cannot be read. It is as postgres://USER@HOST:PORT/DATABASE?journal=NAME; " +
			"percent-encode any @ / ? # or %% in a password or a parameter; PGPASSWORD takes a password as it is")
	}
	c := b.config.ConnConfig
	name, named := c.RuntimeParams["journal"]
	b.name = cmp.Or(name, "default")
	if named && !engine.IsName(name) {
		return invalid("the journal's name in the database's URL is empty or malformed; give 1 to %d bytes, or leave it out", engine.MaxNameBytes)
	}
	if text, given := c.RuntimeParams["durable_storage"]; given {
		b.durableStorage, err = strconv.ParseBool(text)
		if err != nil {
			return invalid("durable_storage in the database's URL is not valid; give true or false")
		}
	}
	// The server would refuse these two, which are ours.
	delete(c.RuntimeParams, "journal")
	delete(c.RuntimeParams, "durable_storage")
	hosts := []string{address(c.Host, c.Port)}
	for _, f := range c.Fallbacks {
		hosts = append(hosts, address(f.Host, f.Port))
	}
	hosts = slices.Compact(hosts)
	b.hosts, b.label = len(hosts), fmt.Sprintf("postgres://%s@%s/%s", url.User(c.User), strings.Join(hosts, ","), url.PathEscape(c.Database))
	if named {
		b.label += "?journal=" + url.QueryEscape(name)
	}
	// A write transaction holds one connection, and reads blobs and keys through another.
	b.config.MaxConns = max(b.config.MaxConns, 4)
	c.ConnectTimeout, c.ValidateConnect = cmp.Or(c.ConnectTimeout, 3*time.Second), pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return nil
}

func address(host string, port uint16) string {
	if strings.HasPrefix(host, "/") {
		host = url.PathEscape(host)
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func (b *backend) String() string { return b.label }

func (b *backend) Open(ctx context.Context, opts journal.Options) (*journal.Store, error) {
	l, err := b.open(ctx, opts)
	if err != nil {
		return nil, err
	}
	return l.store(), nil
}

func (b *backend) Receive(ctx context.Context, opts journal.Options) (*journal.Store, bool, func() error, error) {
	l, err := b.open(ctx, opts)
	if err != nil {
		return nil, false, nil, err
	}
	l.receiving = true
	finish := func() error {
		return l.exec(ctx, `UPDATE taskjournal.journals SET copying = false WHERE number = $1`, l.number)
	}
	return l.store(), l.copying, finish, nil
}

// open connects, and looks the journal up.
func (b *backend) open(ctx context.Context, opts journal.Options) (*log, error) {
	db, err := b.connect(opts)
	if err != nil {
		return nil, err
	}
	l := &log{database: db, warn: opts.Warn, writeSlot: make(chan struct{}, 1), poll: opts.Rig.Resolve().LookEvery}
	if err := l.find(ctx, b); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	db.retries.Store(true)
	return l, nil
}

func (l *log) store() *journal.Store {
	return &journal.Store{Log: l, Blobs: blobs{l}, Secrets: secrets{l}, Cache: l.cache, Clock: l.clock.now, Live: liveOutput{l}}
}
