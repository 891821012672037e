package main

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestHelpReachesThePageAsText(t *testing.T) {
	c := &cobra.Command{Use: "jctl FILE", Short: "Try", Long: ".journal is near.\n'so' is\n.this\n\n  a\\b"}
	c.Flags().String("to", "builder", "the `agent` to ask")
	c.Flags().String("part", "", "")
	if err := c.Flags().MarkHidden("part"); err != nil {
		t.Fatal(err)
	}
	got := string(formatPage(c, time.Unix(0, 0)))
	for _, want := range []string{
		"\n\\&.journal is near.\n\\(aqso\\(aq is\n\\&.this\n",
		"\n.nf\n  a\\eb\n.fi\n",
		"\n\\fB\\-\\-to\\fR \\fIagent\\fR\nthe agent to ask (default builder)\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the page lacks %q:\n%s", want, got)
		}
	}
	if strings.Contains(got, "part") {
		t.Errorf("the page shows a hidden flag:\n%s", got)
	}
}
