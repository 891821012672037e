package engine

// FoldedSeq returns how far the state has got, without bringing it up to date.
func (e *Engine) FoldedSeq() uint64 { return e.state.Position().Seq }
