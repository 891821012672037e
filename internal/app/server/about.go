package server

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/activity"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// addAbout adds the routes that tell of the server itself, and of the load on it.
func (s *Server) addAbout() {
	handle(s, api.Health, func(c *call, _ api.None) error {
		if _, err := s.engine.Resolve(c.r.Context(), engine.Point{}); err != nil {
			return engine.Errorf(engine.Unavailable, "the journal cannot be read; %s says why", api.Status.Path)
		}
		// The status stays 200, or a proxy would keep reviewers from what is sound.
		damaged := s.engine.Damage() != nil
		return answer(c, &api.Healthy{OK: !damaged, Damaged: damaged})
	})
	handle(s, api.Metrics, func(c *call, _ api.None) error {
		status, err := s.engine.Status(c.r.Context())
		if err == nil {
			c.w.Header().Set("Content-Type", api.Text+"; version=0.0.4; charset=utf-8")
			_, err = c.Write(s.metrics.text(status, len(s.waiting)))
		}
		return err
	})
	sums := activity.NewCache(s.engine)
	handle(s, api.Activity, func(c *call, q activity.Query) error {
		series, err := sums.Sum(c.r.Context(), q, time.Now())
		if err != nil {
			return err
		}
		return answer(c, &series)
	})
	document := sync.OnceValue(s.describe)
	handle(s, api.OpenAPI, func(c *call, _ api.None) error { return answer(c, document()) })
	handle(s, api.Identify, func(c *call, _ api.None) error {
		return answer(c, &api.Identity{
			Journal: s.engine.Log().ID(), Token: c.grant.Token, Actor: c.actor, Roles: c.grant.Roles, Agent: cmp.Or(c.grant.Agent, c.actor), Damage: s.engine.Damage(),
			Actions: unscopedActions(c.grant.Roles),
		})
	})
}

// unscopedActions returns the actions that some roles allow in every inbox.
func unscopedActions(roles []string) (names []string) {
	grant := engine.Grant{Roles: slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return role == engine.RoleRunner })}
	for _, a := range engine.Actions() {
		if grant.Has(a.Roles...) {
			names = append(names, a.Name)
		}
	}
	return names
}
