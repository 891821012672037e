package engine

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration whose text form may also count days and weeks: "90m",
// "36h", "30d", "2w".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	for suffix, hours := range map[string]float64{"d": 24, "w": 7 * 24} {
		if number, ok := strings.CutSuffix(string(text), suffix); ok {
			if n, bad := strconv.ParseFloat(number, 64); bad == nil {
				parsed, err = time.ParseDuration(fmt.Sprintf("%fh", n*hours))
			}
		}
	}
	if err != nil || parsed < 0 {
		return Errorf(InvalidArgument, "%.40q is not a duration; give a number and a unit, such as 90m, 36h or 30d", text)
	}
	*d = Duration(parsed)
	return nil
}
