// Package timetext reads a time as people, Git and date(1) write it:
//
//	2026-03-01T10:00:00+01:00          ISO 8601, also with a space for the T, and with no seconds or no clock
//	2026-03-01 10:00:00 +0100          git log --date=iso
//	Sun Mar 1 10:00:00 2026 +0100      git log
//	Sun, 01 Mar 2026 10:00:00 +0100    date -R, git log --date=rfc
//	Sun Mar  1 10:00:00 CET 2026       date
//	Sun Mar  1 10:00:00 AM CET 2026    date, in the locale en_US
//
// The time package is never given a zone's abbreviation alone, since it takes one that it does not know for UTC.
package timetext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrSyntax occurs when text has none of the forms. Any other error says what is wrong with a time that has one.
var ErrSyntax = errors.New("give a time such as 2026-12-25T10:00:00Z, or as git or date prints it")

// Parse reads a time that someone has typed in the zone local, which settles what an
// abbreviation such as CST means. A time with no zone is UTC, and a date alone is its midnight.
func Parse(text string, local *time.Location) (time.Time, error) {
	t, _, err := parse(text, local)
	return t, err
}

// ParseRemote reads a time that may have come from another host, so that this one's zone says nothing
// of an abbreviation. zoned is false if the text names no zone, and UTC was assumed.
func ParseRemote(text string) (t time.Time, zoned bool, err error) { return parse(text, time.UTC) }

// ParseZoned is ParseRemote for a time that must name its zone.
func ParseZoned(text string) (time.Time, error) {
	t, zoned, err := ParseRemote(text)
	switch {
	case err != nil || zoned:
		return t, err
	case IsDate(text):
		return time.Time{}, fmt.Errorf("a date alone is not a time; in UTC, that day runs from %s to %s", t.Format(time.RFC3339), EndOfDay(t))
	}
	return time.Time{}, fmt.Errorf("the time has no zone; if it is UTC, give %s", t.Format(time.RFC3339Nano))
}

// IsDate reports whether text is a date with no clock.
func IsDate(text string) bool {
	_, err := time.Parse(time.DateOnly, strings.TrimSpace(text))
	return err == nil
}

// EndOfDay spells the last instant of the day that starts at midnight.
func EndOfDay(midnight time.Time) string {
	return midnight.AddDate(0, 0, 1).Add(-time.Nanosecond).Format(time.RFC3339Nano)
}

// The layouts whose zone is joined to the clock, and those that are left when a zone's own word is taken out.
var (
	zonedLayouts = [...]string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00", "2006-01-02T15:04Z0700",
	}
	isoLayouts   = [...]string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}
	namedLayouts = [...]string{
		"Jan 2 15:04:05 2006", "Jan 2 3:04:05 PM 2006", "2 Jan 15:04:05 2006", "2 Jan 2006 15:04:05", "2 Jan 2006 3:04:05 PM", "2 Jan 2006 15:04", "2 Jan 2006",
	}
)

func parse(text string, local *time.Location) (t time.Time, zoned bool, err error) {
	words := strings.Fields(strings.ToUpper(text))
	if t, ok := parseAny(zonedLayouts[:], joinISO(words)); ok {
		return t, true, nil
	}
	words, zone := cutZone(words)
	t, err = parseWallClock(words)
	if err != nil || zone == "" {
		return t, false, err
	}
	t, err = inZone(t, zone, local)
	return t, true, err
}

// joinISO puts a T between a date and a clock.
func joinISO(words []string) string { return strings.Replace(strings.Join(words, " "), " ", "T", 1) }

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// cutZone takes out the first word after the clock that is an offset or an abbreviation.
func cutZone(words []string) (rest []string, zone string) {
	afterClock := false
	for i, word := range words {
		isName := word[0] >= 'A' && word[0] <= 'Z' && word != "AM" && word != "PM"
		if afterClock && (isName || word[0] == '+' || word[0] == '-') {
			return slices.Concat(words[:i], words[i+1:]), word
		}
		afterClock = afterClock || strings.Contains(word, ":")
	}
	return words, ""
}

// parseWallClock reads a time without its zone, as if it were UTC.
func parseWallClock(words []string) (time.Time, error) {
	if t, ok := parseAny(isoLayouts[:], joinISO(words)); ok {
		return t, nil
	}
	weekday := ""
	if len(words) > 0 {
		name := strings.TrimSuffix(words[0], ",")
		if _, err := time.Parse("Mon", name); err == nil {
			weekday, words = name, words[1:]
		}
	}
	t, ok := parseAny(namedLayouts[:], strings.Join(words, " "))
	if !ok {
		return time.Time{}, ErrSyntax
	}
	if weekday != "" && !strings.EqualFold(weekday, t.Format("Mon")) {
		return time.Time{}, fmt.Errorf("%s is a %s; correct the date or its weekday", t.Format(time.DateOnly), t.Weekday())
	}
	return t, nil
}
