package audit

import (
	"cmp"
	stdjson "encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// narrator tells records in order. It remembers what later sentences refer back to,
// and when that grows too much it forgets, and says less.
type narrator struct {
	attempts   map[string]attempt // by claim
	dispatches map[string]string  // each task's mission
}

type attempt struct {
	task   string
	number int
}

const maxRemembered = 200_000

func remember[V any](m *map[string]V, key string, value V) {
	if *m == nil || len(*m) == maxRemembered {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// remembers reports whether n must be told of r, even if nobody is to hear of it.
func (*narrator) remembers(r *journal.Record) bool {
	return r.Type == projection.TypeTaskClaimed || r.Type == projection.TypeTaskCreated
}

// dataOf decodes what it can. Whether the data is right is for verification to say.
func dataOf[T any](r *journal.Record) (data T) {
	_ = json.Unmarshal(r.Data, &data)
	return data
}

// freeText is what the bodies of all types of record hold.
type freeText struct {
	engine.EventText
	Packet  stdjson.RawMessage `json:"packet"`
	Command []string           `json:"command"`
	Content stdjson.RawMessage `json:"content"`
	Token   string             `json:"token"`
}

func (body *freeText) String() string {
	var packet string
	if json.Unmarshal(body.Packet, &packet) != nil {
		packet = string(body.Packet)
	}
	var lines []string
	for _, text := range []string{body.Description, body.Reason, body.Text, body.Name, packet, strings.Join(body.Command, " "), string(body.Content)} {
		if text != "" {
			lines = append(lines, text)
		}
	}
	for _, p := range body.Parts {
		lines = append(lines, cmp.Or(p.Text, string(p.Data), strings.TrimSpace("[file "+p.Name+"] "+p.URI)))
	}
	return strings.Join(lines, "\n")
}

func (n *narrator) tell(r *journal.Record) Entry {
	var body freeText
	if r.Body != nil {
		_ = json.Unmarshal(r.Body, &body)
	}
	e := Entry{Seq: r.Seq, Time: r.Time, Actor: r.Actor, Attribution: SelfDeclared, Stream: r.Stream, Type: r.Type, Text: body.String(), Erased: r.Erased}
	if e.Token = body.Token; e.Token != "" {
		e.Attribution = Authenticated
	}
	kind, id, _ := strings.Cut(r.Stream, "/")
	switch {
	case !projection.Reserved(r.Stream):
		e.Sentence = fmt.Sprintf("appended %q to the stream %q, with the data %.200s", r.Type, r.Stream, r.Data)
		return e
	case kind == "task":
		e.Task = id
		e.Sentence = cmp.Or(n.tellTask(&e, r), n.tellAttempt(&e, r), tellArtifact(&e, r))
	case kind == "claim":
		e.Claim, e.Task = id, n.attempts[id].task
		e.Sentence = n.tellClaim(&e, r)
	case kind == "mission":
		e.Mission = id
		e.Sentence = tellMission(&e, r)
	default:
		e.Sentence = cmp.Or(tellJournal(&e, r), tellArtifact(&e, r))
	}
	if e.Mission = cmp.Or(e.Mission, n.dispatches[e.Task]); e.Sentence == "" {
		e.Sentence = fmt.Sprintf("wrote %q to the stream %q", r.Type, r.Stream)
	}
	return e
}

func (e *Entry) noteSource(s projection.Sourced) {
	if e.Occurred = s.Occurred.UTC(); s.Imported {
		e.Attribution = Imported
	}
}

func (n *narrator) tellTask(e *Entry, r *journal.Record) string {
	switch r.Type {
	case projection.TypeTaskCreated:
		return n.tellCreation(e, dataOf[projection.TaskCreated](r))
	case projection.TypeTaskMoved:
		data := dataOf[projection.TaskMoved](r)
		e.noteSource(data.Sourced)
		e.From, e.To, e.Claim = data.From, data.To, data.Claim
		return fmt.Sprintf("moved task %q from %s to %s", e.Task, data.From, data.To) + clause(data.Role != "", ", as %s", data.Role) +
			clause(data.Answered, ", with an answer") + clause(data.Run != "", ", on the artifacts of run %q", data.Run)
	case projection.TypeTaskMessage:
		data := dataOf[projection.TaskMessage](r)
		e.noteSource(data.Sourced)
		return fmt.Sprintf("wrote on task %q", e.Task) + clause(data.Role != r.Actor, ", as %q", data.Role)
	case projection.TypeTaskAttached:
		e.noteSource(dataOf[projection.Sourced](r))
		return fmt.Sprintf("attached a result to task %q, with no receipt", e.Task)
	case projection.TypeTaskNoted:
		e.noteSource(dataOf[projection.Sourced](r))
		return fmt.Sprintf("added a note to task %q", e.Task)
	case projection.TypeFinding:
		return tellFinding(e, r) + fmt.Sprintf(", about task %q", e.Task)
	case projection.TypeTaskPruned:
		return fmt.Sprintf("pruned task %q from the listings", e.Task)
	case projection.TypeTaskRetried:
		return fmt.Sprintf("retried task %q as %q", e.Task, dataOf[projection.TaskRetried](r).As)
	case projection.TypeTaskRewired:
		data := dataOf[projection.TaskRewired](r)
		return fmt.Sprintf("made task %q need the retry %q in the place of %q", e.Task, data.To, data.From)
	}
	return ""
}

func (n *narrator) tellCreation(e *Entry, data projection.TaskCreated) string {
	if e.noteSource(data.Sourced); data.Mission != "" {
		remember(&n.dispatches, e.Task, data.Mission)
	}
	return fmt.Sprintf("created task %q", e.Task) + clause(data.To != "", " for %q", data.To) + clause(data.From != "", ", on behalf of %q", data.From) +
		clause(data.State != "", ", as %s", data.State) + clause(data.NoHistory, ", with no known history") +
		clause(data.Mission != "", ", as a dispatch of mission %q", data.Mission) +
		clause(data.RetryOf != "", ", as a retry of %q", data.RetryOf) + clause(len(data.Needs) > 0, ", to follow %d other task(s)", len(data.Needs))
}

func tellFinding(e *Entry, r *journal.Record) string {
	data := dataOf[projection.Finding](r)
	e.noteSource(data.Sourced)
	return fmt.Sprintf("imported a record that breaks the rule %q", data.Rule)
}

func (n *narrator) attempt(e *Entry) string {
	if a, ok := n.attempts[e.Claim]; ok {
		return fmt.Sprintf("attempt %d at task %q", a.number, a.task)
	}
	return fmt.Sprintf("the attempt with claim %q", e.Claim)
}

func (n *narrator) tellAttempt(e *Entry, r *journal.Record) string {
	switch r.Type {
	case projection.TypeTaskClaimed:
		data := dataOf[projection.TaskClaimed](r)
		e.Claim = data.Claim
		remember(&n.attempts, data.Claim, attempt{e.Task, data.Attempt})
		return fmt.Sprintf("claimed %s, with a lease of %v", n.attempt(e), time.Duration(data.LeaseMS)*time.Millisecond)
	case projection.TypeAttemptStarted:
		data := dataOf[projection.AttemptStart](r)
		e.Claim = data.Claim
		return "started " + n.attempt(e) + clause(data.PID != 0, ", as pid %d", data.PID) + clause(data.Host != "", " on %q", data.Host)
	case projection.TypeAttemptEnded:
		data := dataOf[projection.AttemptEnd](r)
		if e.Claim = data.Claim; data.Outcome == projection.AttemptExpired {
			return "expired " + n.attempt(e)
		}
		return fmt.Sprintf("ended %s as %s", n.attempt(e), data.Outcome) + tellResult(data.Result)
	}
	return ""
}

func (n *narrator) tellClaim(e *Entry, r *journal.Record) string {
	switch r.Type {
	case projection.TypeClaimRenewed:
		return fmt.Sprintf("renewed the lease of %s until %s", n.attempt(e), dataOf[projection.Lease](r).Expires.UTC().Format(time.RFC3339))
	case projection.TypeClaimLate:
		return "reported on " + n.attempt(e) + " after its end, and was refused" + tellResult(dataOf[projection.Result](r))
	case projection.TypeClaimTraced:
		return "reported on " + n.attempt(e) + tellResult(dataOf[projection.Result](r))
	}
	return ""
}

func tellResult(r projection.Result) (text string) {
	if r.ExitStatus != nil {
		text = fmt.Sprintf("; exit status %d", *r.ExitStatus)
	}
	return text + clause(!r.Trace.IsZero(), "; trace %.12s", r.Trace.Digest)
}

func tellArtifact(e *Entry, r *journal.Record) string {
	if r.Type != projection.TypeArtifactReceipt && r.Type != projection.TypeArtifactSentinel {
		return ""
	}
	data := dataOf[projection.ArtifactReceipt](r)
	owner := fmt.Sprintf("run %q", data.Run)
	if e.Task != "" {
		e.Claim, owner = data.Run, fmt.Sprintf("an attempt at task %q", e.Task)
	}
	if r.Type == projection.TypeArtifactSentinel {
		return fmt.Sprintf("declared %s done, with its %q", owner, data.Type)
	}
	return fmt.Sprintf("submitted version %d of the artifact %q, of type %q, for %s; %d bytes, sha256 %.12s", data.Version, data.Name, data.Type, owner, data.Size, data.Digest)
}

var missionVerbs = map[projection.MissionStep]string{
	projection.StepOpen: "opened", projection.StepApprove: "approved", projection.StepChange: "asked for changes to", projection.StepReject: "rejected",
	projection.StepRevise: "revised", projection.StepPass: "passed", projection.StepRefer: "asked for a review of", projection.StepFail: "failed",
	projection.StepLand: "landed", projection.StepArchive: "archived", projection.StepRebase: "called for a rebase of", projection.StepAbort: "aborted",
	projection.StepMiss: "recorded the missed start of", projection.StepStart: "started", projection.StepResult: "reported the result of",
	projection.StepExpire: "recorded the lapsed lease of", projection.StepCancel: "canceled the task of",
}

func tellMission(e *Entry, r *journal.Record) string {
	if r.Type == projection.TypeMissionReceipt {
		data := dataOf[projection.Landing](r)
		return fmt.Sprintf("got receipt %.12s for mission %q, which took target %q to store version %d", data.ID, e.Mission, data.Target, data.StoreVersion)
	}
	data := dataOf[projection.MissionMoved](r)
	ev := data.Evidence
	if e.From, e.To, e.Claim = data.From, data.To, ev.Claim; ev.Candidate != nil {
		ev.CandidateDigest = ev.Candidate.Digest
	}
	text := fmt.Sprintf("%s mission %q", missionVerbs[data.Step], e.Mission) + clause(data.Target != "", " for target %q", data.Target) +
		fmt.Sprintf(", as %s, in iteration %d, taking it", data.Role, data.Iteration) + clause(data.From != "", " from %s", data.From) + " to " + data.To +
		clause(data.Step == projection.StepOpen || data.Step == projection.StepRevise || data.From == "judging", "; packet %.12s", data.PacketDigest) +
		clause(ev.Dispatch.Task != "", "; dispatched to %q on store version %d", ev.Dispatch.Agent, ev.Dispatch.StoreVersion) +
		clause(ev.CandidateDigest != journal.Hash{}, "; candidate %.12s", ev.CandidateDigest) + clause(ev.Intent != journal.Hash{}, "; intent %.12s", ev.Intent)
	return text + clause(ev.Check.ExitStatus != nil, "; it ran a check") + tellResult(ev.Check)
}

// repairData is that of journal.repaired.
type repairData struct {
	File     string `json:"file"`
	Bytes    int64  `json:"bytes"`
	LostFrom uint64 `json:"lost_from"`
	LostTo   uint64 `json:"lost_to"`
	Diverged bool   `json:"diverged"`
}

func tellRepair(data repairData) string {
	if strings.HasSuffix(data.File, ".torn") {
		return fmt.Sprintf("set aside %d bytes of a write that never finished, in %q", data.Bytes, data.File)
	}
	return "repaired the journal" + clause(data.LostTo != 0, ", which lost the records that were seqs %d to %d", data.LostFrom, data.LostTo) +
		clause(data.Diverged, ", whose log was not the one acknowledged") + fmt.Sprintf("; see %q", data.File)
}

func tellJournal(e *Entry, r *journal.Record) string {
	name := strings.SplitN(r.Stream, "/", 3)
	switch r.Type {
	case journal.TypeCreated:
		return "created the journal"
	case journal.TypeRepaired:
		return tellRepair(dataOf[repairData](r))
	case journal.TypeErased:
		data := dataOf[projection.Erasure](r)
		e.Task, e.Mission = data.Task, data.Mission
		return fmt.Sprintf("erased %d record(s) and %d blob(s)", len(data.Seqs), len(data.Blobs)) + clause(data.Task != "", " of task %q", data.Task) +
			clause(data.Mission != "", " of mission %q", data.Mission) + clause(data.Stream != "", " of the stream %q", data.Stream) +
			clause(len(data.Seqs) > 0 && len(data.Seqs) <= 8, "; seqs %v", data.Seqs)
	case projection.TypeFinding:
		return tellFinding(e, r)
	case projection.TypeImportNoted:
		e.noteSource(dataOf[projection.Sourced](r))
		return "imported a record that is about no task"
	case projection.TypeConfigSet:
		data := dataOf[projection.ConfigSet](r)
		return fmt.Sprintf("set %q to %.200q", data.Name, data.Value)
	case projection.TypeMachineDefined:
		return fmt.Sprintf("defined the machine %q", name[len(name)-1])
	case projection.TypeArtifactDefined:
		return fmt.Sprintf("defined the artifact type %q", name[len(name)-1])
	case projection.TypeTargetBumped:
		return fmt.Sprintf("recorded an outside change, which took target %q to store version %d", name[len(name)-1], dataOf[projection.TargetBumped](r).StoreVersion)
	case projection.TypePruneRan:
		return fmt.Sprintf("pruned %d ended task(s)", dataOf[projection.PruneRan](r).Count)
	}
	return ""
}

func clause(applies bool, format string, args ...any) string {
	if !applies {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
