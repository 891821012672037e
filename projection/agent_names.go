package projection

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// AgentNames returns, in order, the first names that a task is from or to, up to a limit. Pruned tasks
// do not count. It costs a few lookups for each name, however many tasks there are.
func (s *State) AgentNames(ctx context.Context, limit int) (names []string, err error) {
	err = s.view(ctx, coreName, func(f frozenTable) error {
		recent, found := s.recentTasks(f), map[string]bool{}
		for _, t := range recent {
			if !t.Pruned {
				found[t.From], found[t.To] = true, true
			}
		}
		delete(found, "")
		for name, stored := "", 0; stored < limit; {
			name, err = nextAgent(f, name)
			if name == "" || err != nil {
				break
			}
			// Each of its tasks may have been pruned or readdressed since the snapshot.
			err = scanTasks(ctx, f, recent, Filter{Agent: name}, 0, func(Task) bool {
				found[name], stored = true, stored+1
				return false
			})
			if err != nil {
				break
			}
		}
		names = slices.Sorted(maps.Keys(found))
		return err
	})
	return names[:min(len(names), limit)], err
}

// nextAgent returns the first name after a given one that has a list in f's snapshot, or "".
func nextAgent(f frozenTable, after string) (name string, err error) {
	err = f.base.Scan(byAgent+after+"\x01", nil, func(key, _ []byte) bool {
		if rest, ok := strings.CutPrefix(string(key), byAgent); ok {
			name, _, _ = strings.Cut(rest, "\x00")
		}
		return false
	})
	return name, err
}
