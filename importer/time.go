package importer

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/internal/base/timetext"
)

var errTime = errors.New("is not a time such as 2026-12-25T10:00:00Z, or a count of seconds since 1970")

// parseTime reads ISO 8601 as logs write it, epoch numbers, and what Git and date print. zoned is false
// if the text names no zone, and UTC was assumed. Day-first and month-first
// dates cannot be told apart, so it reads neither.
func parseTime(given string) (t time.Time, zoned bool, err error) {
	text := strings.ToUpper(strings.TrimSpace(given))
	if len(text) >= len("2006/01/02") && text[4] == '/' && text[7] == '/' {
		text = strings.Replace(text, "/", "-", 2)
	}
	if t, ok := parseEpoch(text); ok {
		return t, true, nil
	}
	if len(text) > 10 && text[10] == ' ' {
		text = text[:10] + "T" + text[11:]
	}
	if rest, ok := strings.CutSuffix(text, " UTC"); ok { // As Go prints it, or alone.
		text = strings.TrimSuffix(rest, " +0000") + "Z"
	}
	text = strings.ReplaceAll(text, " ", "")
	for _, clock := range [...]string{"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02", "20060102T150405"} {
		for _, zone := range [...]string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.Parse(clock+zone, text); err == nil && inRange(t) {
				return t.UTC(), zone != "", nil
			}
		}
	}
	if t, zoned, err := timetext.ParseRemote(given); err == nil && inRange(t) {
		return t.UTC(), zoned, nil
	}
	return time.Time{}, false, errTime
}

func allDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

func inRange(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 }

// parseEpoch tells seconds, milliseconds, microseconds and nanoseconds apart by
// their length, which works for the years 2001 to 2286. A number such as
// 20261225 is none of them. It uses no floating point, so that every digit is kept.
func parseEpoch(text string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	if len(whole) < 10 || len(whole) > 19 || (len(whole)-10)%3 != 0 || !allDigits(whole) || !allDigits(fraction) {
		return time.Time{}, false
	}
	digits := whole + fraction + "000000000"
	seconds, _ := strconv.ParseInt(digits[:10], 10, 64)
	nanos, _ := strconv.ParseInt(digits[10:19], 10, 64)
	return time.Unix(seconds, nanos).UTC(), true
}
