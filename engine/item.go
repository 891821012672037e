package engine

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/journal"
)

// item is a request on its way through a commit.
type item struct {
	request Request

	// Set by prepare.
	preparation
	step    step
	digest  string // of the command, if it has a key
	invalid error

	// Set by the committer.
	reply   Reply
	err     error
	earlier uint64 // where the key was first used, or 0
	restsOn uint64 // the outcome holds once the log is durable this far
	stream  string // of its first record
}

// preparation is what a command uses while it prepares.
type preparation struct {
	engine *Engine
	actor  string
	screen
	identity hash.Hash // nil without a key

	// Memory for the common case, a command of one small record.
	first write
	buf   []byte
}

// write returns a step that appends one record.
func (p *preparation) write(stream, recordType string, expectRev *uint64) *write {
	w := &p.first
	if w.stream != "" {
		w = new(write)
	}
	w.stream, w.recordType, w.expectRev = stream, recordType, expectRev
	return w
}

// quoted returns text, which is valid UTF-8, as a JSON string between two
// pieces of JSON. It makes the simplest bodies several times faster than Marshal.
func (p *preparation) quoted(before, text, after string) []byte {
	b := p.buf[len(p.buf):]
	if need := len(before) + len(text) + len(after) + len(`""`); cap(b) < need {
		b = make([]byte, 0, need)
	}
	b, _ = jsontext.AppendQuote(append(b, before...), text)
	b = append(b, after...)
	p.buf = b
	return slices.Clip(b)
}

// roleData returns the data of a message.
func (p *preparation) roleData(role string) []byte { return p.quoted(`{"role":`, role, `}`) }

// reasonBody returns the body that gives a screened reason, or nil for none.
func (p *preparation) reasonBody(reason string) []byte {
	if reason == "" {
		return nil
	}
	return p.quoted(`{"reason":`, reason, `}`)
}

// textBody returns the body of a message that is one part of text.
func (p *preparation) textBody(text string) []byte {
	return p.quoted(`{"parts":[{"type":"text","text":`, p.text("text", text), `}]}`)
}

func (it *item) prepare(e *Engine, p *policy) {
	req := &it.request
	it.preparation = preparation{engine: e, actor: req.Actor, screen: screen{policy: p}, buf: it.buf[:0]}
	if req.Command == nil {
		it.invalid = refuse(InvalidArgument, "the request has no command")
		return
	}
	if it.invalid = firstError(checkName("actor", req.Actor), checkOptionalName("key", req.Key)); it.invalid != nil {
		return
	}
	if req.Key != "" {
		it.identity = sha256.New()
	}
	if it.step, it.invalid = req.Command.prepare(&it.preparation); it.invalid == nil && it.identity != nil {
		var sum [sha256.Size]byte
		it.digest = base64.RawURLEncoding.EncodeToString(it.identity.Sum(sum[:0])[:digestBytes])
	}
}

// digestBytes is enough to tell a retry from a mistake, which is all it is for.
const digestBytes = 12

var deterministic = json.Deterministic(true)

// identify adds a command to the request's digest. The command must be in its
// one spelling, and not yet masked, so that a retry matches whatever the policy
// has become. Stored digests are compared for ever: a field added to a command
// must be left out when it is zero.
func identify[C Command](p *preparation, action string, c C) error {
	if p.identity == nil {
		return nil
	}
	p.identity.Write([]byte(action))
	return json.MarshalWrite(p.identity, new(c), deterministic)
}

// settle turns the committer's outcome into the caller's.
func (it *item) settle(ctx context.Context, e *Engine) {
	switch {
	case it.invalid != nil:
		it.err = it.invalid
	case it.err == nil && it.earlier != 0:
		it.reply, it.err = it.recall(ctx, e)
	case errors.Is(it.err, journal.ErrOutcomeUnknown):
		it.err = fmt.Errorf("%w. %s", it.err, it.howToSettle())
	}
	if s, ok := it.step.(*eraseStep); ok && it.err == nil {
		it.err = s.complete(ctx, e)
	}
	if it.err == nil {
		it.reply.RequestID = it.request.ID
		return
	}
	failure := AsError(it.err)
	failure.RequestID = it.request.ID
	it.reply, it.err = Reply{}, failure
}

func (it *item) howToSettle() string {
	switch {
	case it.request.Key != "":
		return "Then repeat the command with the same key, which stores it exactly once"
	case it.stream != "":
		return fmt.Sprintf("The command had no key, so look for it in the log, in stream %q, before you repeat it", it.stream)
	}
	return "This command wrote nothing, and can be repeated"
}

// preamble is what the engine adds to a body.
type preamble struct {
	Request string   `json:"request"` // the digest, in a keyed command's first record
	Masked  []string `json:"masked"`
}

// recollection reads back the records of a command that was done before.
type recollection struct {
	ctx    context.Context //nolint:containedctx // It lives for one call.
	engine *Engine
	seq    uint64 // the next record
	more   bool
}

var errOtherCommand = errors.New("another command")

// next returns the command's next record, which must be of the given type.
func (r *recollection) next(recordType string) (journal.Record, error) {
	if !r.more {
		return journal.Record{}, errOtherCommand
	}
	record, err := r.engine.log.Record(r.ctx, r.seq)
	if err == nil && record.Type != recordType {
		err = errOtherCommand
	}
	r.seq, r.more = r.seq+1, record.More
	return record, err
}

// nextIf is next for a record that the command may not have written.
func (r *recollection) nextIf(recordType string, ours func(*journal.Record) bool) (journal.Record, bool, error) {
	before := *r
	record, err := r.next(recordType)
	if errors.Is(err, errOtherCommand) || err == nil && !ours(&record) {
		*r = before
		return journal.Record{}, false, nil
	}
	return record, err == nil, err
}

// recall answers a request whose key is taken. It runs after the commit, when
// the earlier records are durable, and holds up no other command.
func (it *item) recall(ctx context.Context, e *Engine) (Reply, error) {
	if _, ok := it.step.(*importStep); ok {
		return Reply{Seq: it.earlier, Deduplicated: true}, nil // Its key is made from its content.
	}
	first, err := e.log.Record(ctx, it.earlier)
	if err != nil {
		return Reply{}, err
	}
	var stored preamble
	if first.Body != nil {
		_ = json.Unmarshal(first.Body, &stored) // Without a digest it is a conflict.
	}
	conflict := refuse(IdempotencyConflict, "key %q was used at seq %d, by %q, for a different command (%s in %q); use a new key for a new command",
		first.Key, first.Seq, first.Actor, first.Type, first.Stream)
	if first.Actor != it.request.Actor && !it.request.Grant.Has(RoleReader, RoleAuthor, RoleReviewer, RoleService) {
		conflict = refuse(IdempotencyConflict, "key %q was used by another actor; use a new key for a new command", first.Key)
	}
	if first.Actor != it.request.Actor || !first.Erased && stored.Request != it.digest {
		return Reply{}, conflict
	}
	if err := e.refresh(ctx); err != nil {
		return Reply{}, err
	}
	r := &recollection{ctx: ctx, engine: e, seq: first.Seq, more: true}
	reply, err := it.step.recall(r)
	if errors.Is(err, errOtherCommand) || err == nil && r.more {
		return Reply{}, conflict
	}
	reply.Deduplicated, reply.Masked = true, slices.Clone(stored.Masked)
	return reply, err
}
