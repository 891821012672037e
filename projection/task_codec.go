package projection

import "strings"

func (t *Task) appendTo(b []byte) []byte {
	for _, s := range [...]string{t.State, t.From, t.To, t.Machine} {
		b = appendString(b, s)
	}
	for _, n := range [...]uint64{t.Rev, uint64(t.Priority), t.MessageCount, t.FindingCount, t.FirstSeq, t.LastSeq - t.FirstSeq} {
		b = appendUint(b, n)
	}
	b = appendBool(appendBool(appendBool(b, t.Terminal), t.Pruned), t.Imported)
	b = appendTime(appendTime(appendTime(b, t.CreatedAt, epoch), t.UpdatedAt, t.CreatedAt), t.lastTime, t.UpdatedAt)
	b = appendBool(appendOptionalTime(b, t.LastOccurred, t.UpdatedAt), t.Work != nil)
	if t.Work != nil {
		b = t.Work.appendTo(b)
	}
	return t.appendLevel2(b)
}

func decodeTask(key string, d *decoder) value {
	t := &Task{ID: strings.TrimPrefix(key, TaskStreams), State: d.string(), From: d.string(), To: d.string(), Machine: d.string()}
	t.Rev, t.Priority, t.MessageCount, t.FindingCount, t.FirstSeq = d.uint(), int(d.uint()), d.uint(), d.uint(), d.uint()
	t.LastSeq, t.Terminal, t.Pruned, t.Imported = t.FirstSeq+d.uint(), d.bool(), d.bool(), d.bool()
	t.CreatedAt = d.time(epoch)
	t.UpdatedAt = d.time(t.CreatedAt)
	t.lastTime = d.time(t.UpdatedAt)
	t.LastOccurred = d.optionalTime(t.UpdatedAt)
	if d.bool() {
		t.Work = decodeWork(d)
	}
	t.decodeLevel2(d)
	return t
}

func (w *Work) appendTo(b []byte) []byte {
	for _, n := range [...]int{w.MaxAttempts, w.Attempts, w.Failures, w.unmet} {
		b = appendUint(b, uint64(n))
	}
	b = appendStrings(appendStrings(appendUint(b, uint64(w.BackoffMS)), w.Needs), w.Require)
	b = appendString(appendString(appendString(b, w.RetryOf), w.RetriedAs), w.Claim)
	b = appendUint(appendString(b, w.Mission), w.PacketSeq)
	return appendOptionalTime(appendBool(appendBool(b, w.Held), w.queued), w.NotBefore, epoch)
}

func decodeWork(d *decoder) *Work {
	w := &Work{MaxAttempts: int(d.uint()), Attempts: int(d.uint()), Failures: int(d.uint()), unmet: int(d.uint())}
	w.BackoffMS, w.Needs, w.Require = int64(d.uint()), d.strings(), d.strings()
	w.RetryOf, w.RetriedAs, w.Claim = d.string(), d.string(), d.string()
	w.Mission, w.PacketSeq = d.string(), d.uint()
	w.Held, w.queued, w.NotBefore = d.bool(), d.bool(), d.optionalTime(epoch)
	return w
}

// appendLevel2 appends what only records of level 2 can set, unless that is nothing. A task of a
// level-1 journal so has the bytes that the first release gives it, and the same state digest.
func (t *Task) appendLevel2(b []byte) []byte {
	w, start := t.work(), len(b)
	for _, n := range [...]uint64{t.TextSeq, t.InputSeq, uint64(w.children), uint64(w.openChildren), uint64(w.awaited)} {
		b = appendUint(b, n)
	}
	for _, s := range [...]string{w.ConcurrencyKey, w.Parent, w.root, w.Schedule} {
		b = appendString(b, s)
	}
	for _, flag := range [...]bool{w.Scheduled, w.Awaiting, w.droppedNeeds, w.handedOver} {
		b = appendBool(b, flag)
	}
	for _, c := range b[start:] {
		if c != 0 {
			return b
		}
	}
	return b[:start]
}

func (t *Task) decodeLevel2(d *decoder) {
	if d.text == "" {
		return
	}
	w := t.Work
	if w == nil {
		w = new(Work) // Its fields are all zero.
	}
	t.TextSeq, t.InputSeq, w.children, w.openChildren, w.awaited = d.uint(), d.uint(), int(d.uint()), int(d.uint()), int(d.uint())
	w.ConcurrencyKey, w.Parent, w.root, w.Schedule = d.string(), d.string(), d.string(), d.string()
	w.Scheduled, w.Awaiting, w.droppedNeeds, w.handedOver = d.bool(), d.bool(), d.bool(), d.bool()
}
