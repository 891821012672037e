package journal

// ExpireNameChecks stands in for a pause of checkNamesEvery.
func (d *Dir) ExpireNameChecks() { d.named, d.writer.named = pacer{}, pacer{} }
