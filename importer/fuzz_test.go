package importer

import (
	"testing"
	"time"
)

// FuzzTime requires that an accepted time can be stored, and that the library's
// own reading of RFC 3339 is never contradicted.
func FuzzTime(f *testing.F) {
	for _, seed := range []string{"2026-12-25T10:00:00.5+01:00", "2026-12-25 10:00:00 +0000 UTC", "1798192800123.5", "20261225T100000Z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, zoned, err := parseTime(text)
		if want, libraryErr := time.Parse(time.RFC3339, text); libraryErr == nil && inRange(want) && (err != nil || !zoned || !got.Equal(want)) {
			t.Fatalf("%q is read as %v, %v, and by the library as %v", text, got, err, want)
		}
		if _, unfit := got.MarshalJSON(); err == nil && unfit != nil {
			t.Fatalf("%q is read as %v: %v", text, got, unfit)
		}
	})
}
