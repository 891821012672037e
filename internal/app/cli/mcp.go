package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	var autoRenew engine.Duration
	maxReply := mcp.DefaultMaxReply
	cmd := a.command(spec{
		use: "mcp", short: "Serve tasks and the inbox as MCP tools, on standard input and output",
		long:     "A coding agent starts it. The journal may be a directory or a server.",
		examples: "mcp --journal /srv/fleet/journal --actor builder --auto-renew 2h",
		run: func(ctx context.Context, _ []string) error {
			if maxReply < mcp.MinMaxReply {
				return usage("--max-reply is too small for a task's own fields; give at least %d", mcp.MinMaxReply)
			}
			j, err := a.open(ctx)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(ctx)
			defer stop()
			opts := mcp.Options{Version: version(), Warn: a.warn, Claim: ownClaim(), MaxReply: maxReply, AutoRenew: time.Duration(autoRenew)}
			return mcp.Serve(ctx, j, opts, a.stdin, os.Stdout)
		},
	})
	cmd.Flags().Var(spanFlag{&autoRenew}, "auto-renew", "renew each of this connection's claims while it lives, for at most so long")
	cmd.Flags().Var(positiveFlag{&maxReply}, "max-reply", "shorten a reply that has more bytes (default 24000)")
	return cmd
}
