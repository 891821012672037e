package engine

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// saltBytes keeps an erased body's digest from confirming a guess at its text.
const saltBytes = 12

// maxGroupBytes is the size at which a group takes no more commands, which bounds how long
// the write lock is held.
const maxGroupBytes = 4 << 20

// builder turns one request at a time into an atomic batch of records. Each record passes
// through the rules of replay as it is emitted. It is the committer's Executor, and so
// only the leader uses it, under the write lock.
type builder struct {
	engine *Engine

	// These are set for each group.
	tx     *projection.Tx
	group  *journal.Group
	now    time.Time
	policy *policy // nil when the settings may have changed

	// These are set for each batch.
	pending   *pending
	own       bool   // it is the request's own, and not such as an expiry that comes before that
	key       string // for the first record
	grant     *Grant
	time      time.Time // of its records: now, unless one of its streams has a later time
	upgradeTo int       // the level to which its first record raises the journal, or 0
	records   []journal.Record
	bodies    []byte // the memory of the records' bodies
	size      int    // of their data and bodies
	emitted   commandRecords

	leaseCheck leaseCheck

	// These spare allocations and encoding.
	salts     []byte // random bytes not yet used
	saltBuf   [32 * saltBytes]byte
	importBuf [1024]byte
	creations encodings[plainCreation]
	moves     encodings[projection.TaskMoved]
}

func (b *builder) BeforeGroup(ctx context.Context) { b.engine.maintenance.throttle(ctx) }
func (b *builder) AfterWrite()                     { b.engine.maintenance.wrote.Store(true) }
func (b *builder) AfterSync()                      { b.engine.maintenance.snapshotIfDue() }

func (b *builder) StartGroup(tx *projection.Tx, g *journal.Group, now time.Time) {
	b.tx, b.group, b.now, b.policy = tx, g, now.UTC().Truncate(time.Microsecond), nil
	b.leaseCheck.startGroup(tx.Position(), b.now)
}

// batcher is a step that may need more batches than its own, as a claim does for the leases that it
// expires. Run calls addBatches in the place of addOwn. Inside a Batch the step has no such chance.
type batcher interface {
	addBatches(b *builder) error
}

// resumer is a step that has work to finish even when its key is repeated.
type resumer interface {
	resume(b *builder) error
}

// repeater is a step that decides for itself what a repeat of its key does. Run calls repeat in the place of everything else.
type repeater interface {
	repeat(b *builder) error
}

// Run adds a request's records to the group, all or none, unless its step is a batcher.
func (b *builder) Run(p *pending) (err error) {
	p.earlier, p.stream, p.upgradedTo = 0, "", 0
	if p.invalid != nil {
		return p.invalid
	}
	b.pending = p
	defer b.forget()
	if err := b.recordOutages(); err != nil {
		return err
	}
	if s, ok := p.step.(resumer); ok {
		if err := s.resume(b); err != nil {
			return err
		}
	}
	// A repeated key is recognised before any other precondition.
	if p.request.Key != "" {
		p.earlier, err = b.tx.Key(p.request.Key)
		if err != nil {
			return err
		}
		if s, ok := p.step.(repeater); ok && p.earlier != 0 {
			return s.repeat(b)
		}
		if p.earlier != 0 {
			return b.noteEarlierUpgrade(p)
		}
	}
	if err := b.admit(p); err != nil {
		return err
	}
	if s, ok := p.step.(batcher); ok {
		return s.addBatches(b)
	}
	return b.addOwn()
}

// noteEarlierUpgrade lets a repeated reply warn as the first did, which may never have arrived.
func (b *builder) noteEarlierUpgrade(p *pending) error {
	level, seq, err := b.tx.Level()
	if seq != 0 && seq+1 == p.earlier {
		p.upgradedTo = level
	}
	return err
}

// addOwn adds the batch of the request's own step, which alone has its key and its Grant.
func (b *builder) addOwn() error {
	p := b.pending
	err := b.add(func() error {
		p.reply, b.own, b.key, b.grant = Reply{}, true, p.request.Key, p.request.Grant
		return b.runStep(p.step, &p.reply)
	})
	p.reply.Masked = p.screen.Masked
	p.reply.detach()
	return err
}

// errLater restarts a batch whose time had to be raised after its first record.
var errLater = errors.New("the batch needs a later time")

// add makes one batch of the records that emit emits. If it fails, the batch is taken back,
// unless the error is a recordedRefusal. emit may be called again with the batch empty.
func (b *builder) add(emit func() error) error {
	b.time, b.upgradeTo = b.now, 0
	err := b.fill(emit)
	for b.mustRestart(err) {
		err = b.fill(emit)
	}
	if _, recorded := errors.AsType[recordedRefusal](err); err != nil && !recorded {
		b.tx.Undo()
		return err
	}
	before := len(b.group.Bytes())
	failure := b.tx.CheckWhole()
	if failure == nil {
		failure = b.group.Add(b.records)
	}
	if failure != nil {
		b.tx.Undo()
		return failure
	}
	if len(b.records) > 0 {
		b.tx.Keep(b.records, len(b.group.Bytes())-before)
		b.leaseCheck.end = b.tx.Position()
	}
	b.pending.upgradedTo = max(b.pending.upgradedTo, b.upgradeTo)
	return err
}

// fill starts the batch afresh, with an upgrade in front if it is known to need one.
func (b *builder) fill(emit func() error) error {
	b.tx.Undo()
	b.records, b.bodies, b.size = b.records[:0], b.bodies[:0], 0
	b.own, b.key, b.grant = false, "", nil
	if b.upgradeTo != 0 {
		upgrade := fmt.Appendf(nil, `{"level":%d}`, b.upgradeTo)
		if err := b.emit(journal.Stream, journal.TypeUpgraded, upgrade, nil); err != nil {
			return err
		}
	}
	return emit()
}

// mustRestart reports whether err only says that the batch must be filled again: with a later
// time, or at a higher level. So no command has to know what level its records need.
func (b *builder) mustRestart(err error) bool {
	if err == nil {
		return false
	}
	if refusal, ok := errors.AsType[*projection.LevelError](err); ok && refusal.Needs > b.upgradeTo {
		b.upgradeTo = refusal.Needs
		return true
	}
	return errors.Is(err, errLater)
}

// atFirst reports whether the next record is the command's first, which an upgrade is not.
func (b *builder) atFirst() bool {
	if b.upgradeTo != 0 {
		return len(b.records) == 1
	}
	return len(b.records) == 0
}

// forget lets go of a request's memory, and of buffers that a large one has grown.
func (b *builder) forget() {
	clear(b.records)
	if cap(b.bodies) > maxGroupBytes {
		b.records, b.bodies = nil, nil
	}
	b.pending = nil
}

// seq returns the batch's last record so far, or else the end of the log.
func (b *builder) seq() uint64 { return b.tx.Position().Seq + uint64(len(b.records)) }

// emit adds a record, and any that it dictates. body is a compact JSON object, or nil.
func (b *builder) emit(stream, recordType string, data, body []byte) error {
	for {
		if err := b.emitOne(stream, recordType, data, body); err != nil {
			return err
		}
		next, dictated, err := b.tx.Due()
		if dictated == nil || err != nil {
			return err
		}
		if err := b.grant.allows(next.Role); err != nil {
			return err
		}
		stream, recordType, data, body = next.Stream, next.Type, dictated, nil
	}
}

func (b *builder) emitOne(stream, recordType string, data, body []byte) error {
	head, err := b.tx.Stream(stream)
	if err != nil {
		return err
	}
	// A clock that falls cannot make a stream's time fall, and one that jumps
	// ahead affects only the streams written meanwhile.
	if head.Rev > 0 && head.Time.After(b.time) {
		b.time = head.Time
		if len(b.records) > 0 {
			return errLater
		}
	}
	if data == nil {
		data = []byte("{}")
	}
	body, err = b.completeBody(body)
	if err != nil {
		return err
	}
	b.size += len(data) + len(body)
	if b.size > journal.MaxBatchBytes {
		return Errorf(TooLarge, "the batch is over the limit of %d MiB; split it", journal.MaxBatchBytes>>20)
	}
	first := b.atFirst()
	b.records = append(b.records, journal.Record{
		Seq: b.seq() + 1, Time: b.time, Stream: stream, Rev: head.Rev + 1, After: head.Seq,
		More: true, // Until the command has ended.
		Type: recordType, Actor: b.pending.request.Actor, Data: data, Body: body,
	})
	r := &b.records[len(b.records)-1]
	if stream == journal.Stream {
		r.Rev = 0
	}
	if first && b.own {
		r.Key, b.pending.stream = b.key, stream
	}
	if stream == projection.SettingsStream {
		b.policy = nil
	}
	return b.tx.Try(r)
}

// emitData is emit for data that is yet to be encoded.
func emitData[D any](b *builder, stream, recordType string, data D, body []byte) error {
	text, err := json.Marshal(&data)
	if err != nil {
		return fmt.Errorf("%s cannot be encoded: %w", recordType, err)
	}
	return b.emit(stream, recordType, text, body)
}

// completeBody puts a salt and the Grant's token in front of a body's fields, and in a
// command's first record the preamble too. A record with none of these gets no body.
func (b *builder) completeBody(body []byte) ([]byte, error) {
	p, first := b.pending, b.atFirst()
	keyed := first && b.key != "" && p.digest != ""
	authenticated := p.request.Grant != nil && p.request.Grant.Token != ""
	masked := first && b.own && len(p.screen.Masked) > 0
	if len(body) <= len("{}") && !keyed && !authenticated && !masked {
		return nil, nil
	}
	if len(b.salts) == 0 {
		if _, err := io.ReadFull(b.engine.opts.Rand, b.saltBuf[:]); err != nil {
			return nil, err
		}
		b.salts = b.saltBuf[:]
	}
	start := len(b.bodies)
	out := append(base64.RawURLEncoding.AppendEncode(append(b.bodies, `{"salt":"`...), b.salts[:saltBytes]), '"')
	b.salts = b.salts[saltBytes:]
	if keyed {
		out = append(append(append(out, `,"request":"`...), p.digest...), '"')
	}
	if authenticated {
		out, _ = jsontext.AppendQuote(append(out, `,"token":`...), p.request.Grant.Token) // It is a name.
	}
	if masked { // The kinds are names of ours, in plain ASCII.
		out = append(out, `,"masked":["`+strings.Join(p.screen.Masked, `","`)+`"]`...)
	}
	if len(body) > len("{}") {
		out = append(append(out, ','), body[1:]...)
	} else {
		out = append(out, '}')
	}
	b.bodies = out
	return out[start:len(out):len(out)], nil
}

// expect checks a stream's revision. A stream with no record is at 0.
func (b *builder) expect(stream string, rev *uint64) error {
	if rev == nil {
		return nil
	}
	head, err := b.tx.Stream(stream)
	if err != nil || head.Rev == *rev {
		return err
	}
	stale, inState := &Error{Code: StaleRev, Rev: head.Rev}, ""
	if strings.HasPrefix(stream, projection.TaskStreams) {
		if t, err := b.tx.Task(stream); err == nil {
			stale.State, inState = t.State, ", and its state is "+t.State
		}
	}
	stale.Message = fmt.Sprintf("%q is at rev %d, not %d%s; read it again and decide anew", stream, head.Rev, *rev, inState)
	return stale
}
