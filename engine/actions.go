package engine

import (
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Action is a command as a JSON request names it.
type Action struct {
	Name string
	// Command is the zero value of its type, whose JSON fields are the request's.
	Command Command
	// Roles are those of which a Grant needs one.
	Roles []string

	decode func(args []byte) (Command, error)
}

func action[C Command](name string, roles ...string) Action {
	var zero C
	return Action{name, zero, roles, decodeCommand[C]}
}

var actions = []Action{
	action[CreateTask]("task.create", RoleAuthor, RoleService),
	action[MoveTask]("task.move", RoleAuthor, RoleService, RoleReviewer, RoleRunner),
	action[AddMessage]("task.message", RoleAuthor, RoleService, RoleReviewer, RoleRunner),
	action[AttachArtifact]("task.attach", RoleAuthor, RoleService),
	action[AnswerTask]("task.answer", RoleAuthor, RoleService, RoleReviewer),
	action[RetryTask]("task.retry", RoleAuthor, RoleService),
	action[Prune]("task.prune", RoleAdmin),
	action[ClaimTask]("inbox.claim", RoleRunner),
	action[StartAttempt]("inbox.start", RoleRunner),
	action[RenewClaim]("inbox.renew", RoleRunner),
	action[ReleaseClaim]("inbox.release", RoleRunner),
	action[AskInput]("inbox.ask", RoleRunner),
	action[FinishAttempt]("inbox.finish", RoleRunner),
	action[AttachTrace]("inbox.trace", RoleRunner),
	action[Expire]("inbox.expire", RoleService, RoleRunner),
	action[OpenMission]("mission.open", RoleService),
	action[ReviewMission]("mission.review", RoleReviewer),
	action[ReviseMission]("mission.revise", RoleAuthor),
	action[GateMission]("mission.gate", RoleService),
	action[MissionIntent]("mission.intent", RoleReader, RoleAuthor, RoleReviewer, RoleService),
	action[LandMission]("mission.land", RoleService),
	action[RebaseMission]("mission.rebase", RoleService),
	action[ArchiveMission]("mission.archive", RoleService),
	action[AbortMission]("mission.abort", RoleService),
	action[BumpTarget]("mission.bump", RoleService),
	action[DefineArtifactType]("artifact.define", RoleAdmin),
	action[SubmitArtifact]("artifact.submit", RoleAuthor, RoleService, RoleRunner),
	action[Append]("append", RoleAuthor, RoleService),
	action[DefineMachine]("machine.define", RoleAdmin),
	action[SetConfig]("config.set", RoleAdmin),
	action[ImportEvent]("import.event", RoleAdmin),
	action[Erase]("erase", RoleAdmin),
}

// Actions lists every action but "batch", whose "commands" are these.
func Actions() []Action { return slices.Clone(actions) }

// byValue lets a pointer to a command stand for the command.
func byValue(c Command) Command {
	if v := reflect.ValueOf(c); v.Kind() == reflect.Pointer && !v.IsNil() {
		c, _ = v.Elem().Interface().(Command)
	}
	return c
}

func actionOf(c Command) (*Action, error) {
	for i := range actions {
		if reflect.TypeOf(actions[i].Command) == reflect.TypeOf(c) {
			return &actions[i], nil
		}
	}
	return nil, Errorf(InvalidArgument, "the request has no command")
}

// FormatRequest is the inverse of [ParseRequest]. It leaves out the actor and the
// Grant, and cannot carry the reader of a SubmitArtifact.
func FormatRequest(req Request) ([]byte, error) {
	type envelope struct {
		Action string         `json:"action"`
		Key    string         `json:"key,omitzero"`
		ID     string         `json:"request_id,omitzero"`
		Args   jsontext.Value `json:",embed"`
	}
	out, c := envelope{Action: batchAction, Key: req.Key, ID: req.ID}, byValue(req.Command)
	var err error
	if batch, ok := c.(Batch); ok {
		commands := make([]jsontext.Value, len(batch.Commands))
		for i := range commands {
			if commands[i], err = FormatRequest(Request{Command: batch.Commands[i]}); err != nil {
				return nil, wrap(inBatch(i, err))
			}
		}
		out.Args, err = json.Marshal(map[string][]jsontext.Value{"commands": commands})
	} else if a, unknown := actionOf(c); unknown != nil {
		return nil, unknown
	} else {
		out.Action = a.Name
		out.Args, err = json.Marshal(c, deterministic)
	}
	var text []byte
	if err == nil {
		text, err = json.Marshal(&out)
	}
	if err != nil {
		return nil, Errorf(InvalidArgument, "an argument is not valid UTF-8, or not valid JSON: %s", describeJSONError(err))
	}
	return text, nil
}
