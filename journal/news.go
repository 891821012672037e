package journal

// maxNewsBytes bounds what a writer keeps of other processes' records.
const maxNewsBytes = 256 << 10

// news holds the records that a writer has just read to find the end of the
// log. Its caller wants the same ones next, and every other process waits
// while they would be read and hashed again.
type news struct {
	after   Position
	records []Record
	text    []byte
	full    bool
}

func (n *news) reset(after Position) {
	*n = news{after: after, records: n.records[:0], text: n.text[:0]}
}

func (n *news) add(r *Record) error {
	if n.full = n.full || len(n.text)+2*len(r.Line) > maxNewsBytes; !n.full {
		kept := *r
		kept.Line, kept.Data, kept.Body = n.keep(r.Line), n.keep(r.Data), n.keep(r.Body)
		n.records = append(n.records, kept)
	}
	return nil
}

func (n *news) keep(b []byte) []byte {
	if b == nil {
		return nil
	}
	n.text = append(n.text, b...)
	return n.text[len(n.text)-len(b) : len(n.text) : len(n.text)]
}

// between returns the records from one position to another, or nil if it lacks any.
func (n *news) between(after, end Position) []Record {
	if last := len(n.records) - 1; last < 0 || after != n.after || n.records[last].Position() != end {
		return nil
	}
	return n.records
}
