package cli

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// gathering has, for each command, the flags that keep every value. All others must warn.
var gathering = map[string]string{
	"task list":       "state agent text search needs parent tenant project metadata",
	"task cancel":     "state agent text search needs parent tenant project metadata",
	"task retry":      "state agent text search needs parent tenant project metadata",
	"task update":     "metadata add-need drop-need",
	"schedule create": "metadata needs require",
	"export":          "state agent",
	"inbox list":      "agent",
	"mission list":    "role state target",
	"artifact list":   "task claim run type name",
	"audit timeline":  "task mission actor",
	"audit findings":  "task mission actor kind exclude-kind",
	"audit report":    "task mission actor checkpoint",
	"erase":           "task mission stream seq",
	"log":             "stream type actor text exclude-stream exclude-type exclude-actor exclude-text",
	"task create":     "metadata needs require",
	"task prune":      "drop",
	"artifact submit": "metadata",
	"run":             "promote",
	"token create":    "role",
	"verify":          "checkpoint",
	"import":          "map",
	"migrate":         "map",
}

// notFilters are the text flags of commands that list or erase which do not say what to list or erase.
var notFilters = strings.Fields("format output bundle cursor-file consumer public-key key reason sort")

func listsOrErases(path string) bool {
	return strings.HasSuffix(path, " list") || slices.Contains([]string{"erase", "export", "log", "audit timeline", "audit findings", "audit report"}, path)
}

// twice returns a flag with two different values that it accepts.
func twice(f *pflag.Flag) []string {
	values := map[string][2]string{
		"bool": {"false", "true"}, "duration": {"1s", "2s"}, "time": {"1h", "2h"}, "key=value": {"a=1", "b=2"},
		"digest": {strings.Repeat("1", 64), strings.Repeat("2", 64)},
	}[f.Value.Type()]
	if values[0] == "" {
		values = [2]string{"1", "2"}
	}
	return []string{"--" + f.Name + "=" + values[0], "--" + f.Name + "=" + values[1]}
}

// parseOnly takes a command line as far as the command's own work, and returns a flag and the warnings.
func parseOnly(t *testing.T, path, name string, flags []string) (*pflag.Flag, string) {
	t.Helper()
	var stderr strings.Builder
	a := &app{name: "journalctl", args: append(strings.Fields(path), flags...), console: &console{out: bufio.NewWriter(io.Discard), errOut: &stderr}}
	root := a.root()
	c, _, err := root.Find(a.args)
	check(t, err)
	c.Args, c.RunE = nil, func(*cobra.Command, []string) error { return nil }
	root.SetArgs(a.args)
	// Cobra checks for flags that must be given only after the warnings.
	if err := root.Execute(); err != nil && !strings.Contains(err.Error(), "required") && !strings.Contains(err.Error(), "must all be set") {
		t.Errorf("%s %s: %v", path, flags, err)
	}
	return c.Flags().Lookup(name), stderr.String()
}

func valuesKept(f *pflag.Flag) int {
	switch value := f.Value.(type) {
	case pflag.SliceValue:
		return len(value.GetSlice())
	case pairsFlag:
		return len(*value.pairs)
	}
	return 1
}

func TestNoRepeatedFlagDropsAValueInSilence(t *testing.T) {
	checked := 0
	for _, c := range commands() {
		path := strings.TrimPrefix(c.CommandPath(), "journalctl ")
		expected := strings.Fields(gathering[path])
		visit := func(f *pflag.Flag) {
			checked++
			parsed, warnings := parseOnly(t, path, f.Name, twice(f))
			if !slices.Contains(expected, f.Name) {
				if !strings.Contains(warnings, "--"+f.Name+" is given 2 times, and only the last counts") {
					t.Errorf("%s --%s gives no warning; if it keeps every value, add it to the table", path, f.Name)
				}
				if f.Value.Type() == "string" && parsed.Value.String() != "2" {
					t.Errorf("%s --%s is %q, and not its last value", path, f.Name, parsed.Value)
				}
				if listsOrErases(path) && f.Value.Type() == "string" && c.LocalFlags().Lookup(f.Name) != nil && !slices.Contains(notFilters, f.Name) {
					t.Errorf("%s --%s seems to name what to list or erase, and so must match any of its values", path, f.Name)
				}
				return
			}
			expected = slices.DeleteFunc(expected, func(name string) bool { return name == f.Name })
			if kept := valuesKept(parsed); kept != 2 || warnings != "" {
				t.Errorf("%s --%s keeps %d of 2 values, and says %q", path, f.Name, kept, warnings)
			}
		}
		c.LocalFlags().VisitAll(visit)
		if path == "status" || path == "run" { // The flags of every command, on one that parses as the rest do and one that does not.
			c.InheritedFlags().VisitAll(visit)
		}
		if len(expected) > 0 {
			t.Errorf("%s has no flags %s", path, expected)
		}
	}
	if checked < 200 {
		t.Errorf("only %d flags were found", checked)
	}
}
