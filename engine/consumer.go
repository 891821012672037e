package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// DefaultConsumerLease is how long records wait for a consumer's reader before another may take over.
const DefaultConsumerLease = 5 * time.Second

// maxConsumers bounds what a token that may only read can add to the state and to the metrics.
const maxConsumers = 1000

// AdvanceConsumer stores a consumer's position, and says who holds it from now on. Package consumer gives
// it by itself. In a [Batch] with other commands, it makes those happen once for each record.
type AdvanceConsumer struct {
	_ incomparable

	Name     string `json:"name"`
	Position uint64 `json:"position"`
	// ExpectRev is the consumer's revision, or 0 for a new one. So of two readers only one moves it.
	ExpectRev *uint64 `json:"expect_rev"`
	// Reader names the process that holds the consumer. Without one, any other may take over at once.
	Reader string   `json:"reader,omitzero"`
	Lease  Duration `json:"lease,omitzero"` // default: DefaultConsumerLease
	// Failure stops the consumer at the record after Position, and says why. It leaves no Reader.
	Failure string `json:"failure,omitzero"`
}

// ResetConsumer has a consumer go on from another record, which by default is the first.
// With From or End it also makes a new consumer.
type ResetConsumer struct {
	_ incomparable

	Name   string `json:"name"`
	From   uint64 `json:"from,omitzero"` // the next record to deliver
	End    bool   `json:"end,omitzero"`  // deliver only what comes after this command
	Reason string `json:"reason,omitzero"`
}

// SkipConsumerRecord moves a consumer past the record at which it has stopped.
type SkipConsumerRecord struct {
	_ incomparable

	Name string `json:"name"`
	// Seq, if not 0, refuses the command unless that is the record.
	Seq    uint64 `json:"seq,omitzero"`
	Reason string `json:"reason,omitzero"`
}

// DeleteConsumer forgets a consumer. Its readers end, and its name is new again.
type DeleteConsumer struct {
	_ incomparable

	Name   string `json:"name"`
	Reason string `json:"reason,omitzero"`
}

// consumerStep writes one record of a consumer.
type consumerStep struct {
	name, recordType string
	body             []byte
	mayCreate        bool
	// emit writes the record, given the consumer as it is. One that does not exist has revision 0.
	emit func(*builder, projection.Consumer) error
}

func (p *preparation) consumerStep(name, recordType, reason string) (*consumerStep, error) {
	if err := cmp.Or(checkName("name", name), checkText("reason", reason, MaxTextBytes)); err != nil {
		return nil, err
	}
	return &consumerStep{name: name, recordType: recordType, body: p.reasonBody(p.screen.Text("reason", reason))}, nil
}

func (s *consumerStep) stream() string { return projection.ConsumerStreams + s.name }

// moveTo emits the step's record with a position for its data.
func (s *consumerStep) moveTo(b *builder, position uint64) error {
	return emitData(b, s.stream(), s.recordType, projection.ConsumerMoved{Position: position}, s.body)
}

func (s *consumerStep) run(b *builder, _ *Reply) error {
	c, err := b.tx.Consumer(s.name)
	if errors.Is(err, projection.ErrNoConsumer) && s.mayCreate {
		var n int
		n, err = b.tx.CountConsumers()
		if n >= maxConsumers {
			return Errorf(TooLarge, "there are %d consumers, which is the limit; remove some with consumer delete", n)
		}
	}
	if err != nil {
		return err
	}
	return s.emit(b, c)
}

func (s *consumerStep) describe(r *commandRecords, reply *Reply) error {
	record, err := r.nextIn(s.stream(), s.recordType)
	if err == nil {
		reply.Stream, reply.Rev = record.Stream, record.Rev
	}
	return err
}

func (c AdvanceConsumer) check() error {
	switch {
	case c.ExpectRev == nil:
		return Errorf(InvalidArgument, "expect_rev is missing; give the consumer's rev, or 0 for a new one")
	case c.Reader != "" && c.Failure != "", c.Reader == "" && c.Lease != 0:
		return Errorf(InvalidArgument, "give a reader with any lease, or a failure, or neither")
	}
	return cmp.Or(checkOptionalName("reader", c.Reader), checkLease(c.Lease))
}

func (c AdvanceConsumer) prepare(p *preparation) (step, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	recordType, data := projection.TypeConsumerAdvanced, projection.ConsumerAdvanced{Position: c.Position, Reader: c.Reader}
	if c.Failure != "" {
		recordType = projection.TypeConsumerStopped
	}
	if c.Reader != "" {
		data.LeaseMS = cmp.Or(time.Duration(c.Lease), DefaultConsumerLease).Milliseconds()
	}
	s, err := p.consumerStep(c.Name, recordType, c.Failure)
	if err != nil {
		return nil, err
	}
	s.mayCreate = *c.ExpectRev == 0
	s.emit = func(b *builder, now projection.Consumer) error {
		if now.Rev != *c.ExpectRev {
			return &Error{Code: StaleRev, Rev: now.Rev, Message: fmt.Sprintf("consumer %q is at rev %d, not %d; read it again, and go on from its position", c.Name, now.Rev, *c.ExpectRev)}
		}
		return emitData(b, s.stream(), recordType, data, s.body)
	}
	return s, nil
}

func (c ResetConsumer) prepare(p *preparation) (step, error) {
	if c.From != 0 && c.End {
		return nil, Errorf(InvalidArgument, "give from or end, and not both")
	}
	s, err := p.consumerStep(c.Name, projection.TypeConsumerReset, c.Reason)
	if err != nil {
		return nil, err
	}
	s.mayCreate = c.From != 0 || c.End
	s.emit = func(b *builder, _ projection.Consumer) error {
		if c.End {
			return s.moveTo(b, b.seq())
		}
		return s.moveTo(b, max(c.From, 1)-1)
	}
	return s, nil
}

func (c SkipConsumerRecord) prepare(p *preparation) (step, error) {
	s, err := p.consumerStep(c.Name, projection.TypeConsumerSkipped, c.Reason)
	if err != nil {
		return nil, err
	}
	s.emit = func(b *builder, now projection.Consumer) error {
		switch {
		case now.FailingSeq == 0:
			return Errorf(StaleRev, "consumer %q has not stopped at any record; to move it anyway, use consumer reset", c.Name)
		case c.Seq != 0 && c.Seq != now.FailingSeq:
			return Errorf(StaleRev, "consumer %q has stopped at seq %d, not %d; look at that record, and decide anew", c.Name, now.FailingSeq, c.Seq)
		}
		return s.moveTo(b, now.FailingSeq)
	}
	return s, nil
}

func (c DeleteConsumer) prepare(p *preparation) (step, error) {
	s, err := p.consumerStep(c.Name, projection.TypeConsumerDeleted, c.Reason)
	if err != nil {
		return nil, err
	}
	s.emit = func(b *builder, _ projection.Consumer) error { return b.emit(s.stream(), s.recordType, nil, s.body) }
	return s, nil
}

// Consumer is a named position in the log, and how far behind that is.
type Consumer struct {
	projection.Consumer
	// Lag counts the records after Position, without those of consumers, which are never delivered.
	Lag uint64 `json:"lag"`
	// Failure says why it has stopped. It is empty if that text has been erased.
	Failure string `json:"failure,omitzero"`
}

// Consumer returns one consumer.
func (e *Engine) Consumer(ctx context.Context, name string) (Consumer, error) {
	if err := checkName("name", name); err != nil {
		return Consumer{}, err
	}
	found, err := ask(ctx, e, func() ([]Consumer, error) { return e.readConsumers(ctx, name) })
	if err != nil {
		return Consumer{}, err
	}
	return found[0], nil
}

// Consumers lists the consumers by name.
func (e *Engine) Consumers(ctx context.Context) ([]Consumer, error) {
	return ask(ctx, e, func() ([]Consumer, error) { return e.readConsumers(ctx, "") })
}

// readConsumers returns the named consumer, or with no name all.
func (e *Engine) readConsumers(ctx context.Context, name string) (list []Consumer, err error) {
	err = e.state.Consumers(ctx, name, func() { list = nil }, func(c projection.Consumer, lag uint64) { list = append(list, Consumer{Consumer: c, Lag: lag}) })
	if err != nil {
		return nil, err
	}
	for i, c := range list {
		if c.StopSeq == 0 {
			continue
		}
		r, err := e.record(ctx, c.StopSeq)
		if err != nil {
			return nil, err
		}
		list[i].Failure = decodeEvent(&r).Reason
	}
	return list, nil
}

// addConsumers lists the consumers, and draws attention to those that have stopped.
func (s *Status) addConsumers(ctx context.Context, e *Engine) (err error) {
	if s.Level == 1 {
		return nil
	}
	s.Consumers, err = e.readConsumers(ctx, "")
	for _, c := range s.Consumers {
		if c.FailingSeq != 0 {
			s.Attention = append(s.Attention, fmt.Sprintf("consumer %q has stopped at seq %d (%.200q); mend its handler, or pass over that record with consumer skip", c.Name, c.FailingSeq, c.Failure))
		}
	}
	return err
}
