package journal

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
)

// maxListed bounds the damage that a plan lists, as when every line has some.
const maxListed = 20

// diagnosis works out a Plan in one pass over all that can be read.
type diagnosis struct {
	Plan
	dir   *Dir
	check func(*Record) error

	id       string   // from the first record, or else from meta.json or head
	head     Position // as found
	headFits bool     // head names a record that is kept
	chain    follower
	refused  bool   // by check, so that the chain goes no further
	highest  uint64 // of the seqs that are known to have existed
	unlisted int

	spans   map[segmentName]span
	flawed  map[segmentName]bool
	twins   []segmentName // passed over
	kept    []segmentName // as they are
	rewrite []segmentName
	remove  []segmentName
}

// span is the part of the chain that a segment holds.
type span struct {
	after Position
	last  uint64
}

// follower picks one unbroken chain out of salvaged records, which may repeat
// or come out of order.
type follower struct {
	at     Position
	parser parser
}

func (f *follower) follows(r *Record) bool {
	return r.Seq == f.at.Seq+1 && f.parser.next(new(Record), r.Line, f.at) == nil
}

func (d *Dir) diagnose(ctx context.Context, how RepairOptions) (*diagnosis, error) {
	x := &diagnosis{dir: d, check: how.Check, spans: map[segmentName]span{}, flawed: map[segmentName]bool{}}
	headID, head, err := d.peekHead()
	if err != nil {
		return nil, err
	}
	names, twins, err := d.shelf.choose()
	if err != nil {
		return nil, err
	}
	if x.head, x.id = head, d.id; x.id == "" {
		x.id = headID
	}
	s := salvager{shelf: &d.shelf, flawed: x.flawed, visit: x.see, gap: func(g Gap) error {
		x.list("%v", g)
		return nil
	}}
	if err := s.run(ctx, names, head.Seq); err != nil {
		return nil, err
	}
	if x.id == "" {
		return nil, &CorruptError{File: d.shelf.path(segmentName{first: 1}), Reason: "the first record, head and meta.json are all lost, so nothing says which journal this was"}
	}
	if x.unlisted > 0 {
		x.Damage = append(x.Damage, fmt.Sprintf("and %d more places", x.unlisted))
	}
	x.Readable += x.chain.at.Seq - x.Keep.Seq
	x.judgeHead(headID)
	if last := max(x.highest, x.Acknowledged, how.Reached[x.id]); last > x.Keep.Seq {
		x.LostFrom, x.LostTo = x.Keep.Seq+1, last
	}
	x.sort(names, twins)
	return x, nil
}

func (x *diagnosis) list(format string, args ...any) {
	if len(x.Damage) < maxListed {
		x.Damage = append(x.Damage, fmt.Sprintf(format, args...))
	} else {
		x.unlisted++
	}
}

func (x *diagnosis) see(r *Record, in segmentName) error {
	x.highest = max(x.highest, r.Seq)
	follows := !x.refused && x.chain.follows(r)
	if follows {
		if err := x.admit(r); err != nil {
			x.list("%s: seq %d is whole, but breaks a rule: %v", x.dir.shelf.path(in), r.Seq, err)
			x.refused, follows = true, false
		}
	}
	if !follows {
		if x.flawed[in] = true; r.Seq > x.chain.at.Seq {
			x.Readable++
		}
		return nil
	}
	sp, ok := x.spans[in]
	if !ok {
		sp.after = x.chain.at
	}
	sp.last, x.chain.at = r.Seq, r.Position()
	if x.spans[in] = sp; !r.More {
		x.Keep = r.Position()
		x.headFits = x.headFits || x.Keep == x.head
	}
	return nil
}

func (x *diagnosis) admit(r *Record) error {
	if r.Seq == 1 {
		var first created
		if json.Unmarshal(r.Data, &first) != nil || !validID(first.ID) {
			return malformed("it does not create a journal")
		}
		x.id = first.ID
	}
	if x.check == nil {
		return nil
	}
	return x.check(r)
}

func (x *diagnosis) judgeHead(headID string) {
	path := filepath.Join(x.dir.path, headName)
	switch x.headFits = x.headFits && headID == x.id; {
	case x.head.Seq == 0:
		x.Damage = append(x.Damage, path+" is missing or damaged, so records that were cut from the end of the log leave no trace")
	case headID != x.id:
		x.Damage = append(x.Damage, fmt.Sprintf("%s belongs to journal %q, and the log to %s", path, headID, x.id))
	case x.head.Hash == (Hash{}):
		x.Acknowledged = x.head.Seq
		x.Damage = append(x.Damage, path+": "+repairUnfinished)
	default:
		if x.Acknowledged = x.head.Seq; !x.headFits && x.head.Seq <= x.Keep.Seq {
			x.Damage = append(x.Damage, fmt.Sprintf("%s says that seq %d had hash %s, and the log has another: it has been rewritten or replaced, in whole or in part", path, x.head.Seq, x.head.Hash))
		}
	}
	if x.dir.id != x.id {
		x.Damage = append(x.Damage, fmt.Sprintf("%s is missing or damaged; it should name journal %s", filepath.Join(x.dir.path, metaName), x.id))
	}
}

// sort decides what becomes of each file.
func (x *diagnosis) sort(names, twins []segmentName) {
	for i, n := range names {
		sp, holds := x.spans[n]
		switch {
		case !holds && !x.flawed[n] && !n.sealed && i == len(names)-1 && n.first == x.Keep.Seq+1 && x.Keep.Seq > 0:
			// An active segment that is still empty.
		case !holds || sp.after.Seq >= x.Keep.Seq:
			x.remove = append(x.remove, n)
		case x.flawed[n] || sp.last > x.Keep.Seq || n.first != sp.after.Seq+1:
			x.rewrite = append(x.rewrite, n)
		default:
			x.kept = append(x.kept, n)
		}
	}
	x.twins, x.remove = twins, append(x.remove, twins...)
	slices.SortFunc(x.remove, compareNames)

	step := func(path, action string) { x.Steps = append(x.Steps, Step{path, action}) }
	for _, n := range x.rewrite {
		sp := x.spans[n]
		step(x.dir.shelf.path(n), fmt.Sprintf("write again with seqs %d to %d", sp.after.Seq+1, min(sp.last, x.Keep.Seq)))
	}
	for _, n := range x.remove {
		step(x.dir.shelf.path(n), "take out of the log")
	}
	if x.Keep.Seq == 0 {
		step(x.dir.shelf.path(segmentName{first: 1}), "start again with a new first record")
	}
	if x.resetsHead() {
		step(filepath.Join(x.dir.path, headName), fmt.Sprintf("set to seq %d", max(x.Keep.Seq, 1)))
	}
	if x.dir.id != x.id {
		step(filepath.Join(x.dir.path, metaName), "write again")
	}
}

func (x *diagnosis) resetsHead() bool { return !x.headFits || x.LostTo != 0 }

// reread salvages some segments again, from a known position.
func (x *diagnosis) reread(ctx context.Context, names []segmentName, after Position, visit func(*Record) error) error {
	s := salvager{
		shelf: &x.dir.shelf, last: after,
		visit: func(r *Record, _ segmentName) error { return visit(r) },
		gap:   func(Gap) error { return nil },
	}
	return s.run(ctx, names, x.head.Seq)
}
