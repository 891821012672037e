package a2astore_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aevent"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/eventqueue"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"
)

// maker makes tasks and events that use every field, and the values that the engine has no field for.
type maker struct{ *rand.Rand }

func pick[T any](m maker, choices ...T) T { return choices[m.IntN(len(choices))] }

func some[T any](m maker, most int, one func() T) (list []T) {
	for range m.IntN(most + 1) {
		list = append(list, one())
	}
	return list
}

func (m maker) text() string {
	return pick(m, "", "", "plain", "file", "application/json", " ", "two\nlines\x00", "<é\u2028😀>", strings.Repeat("long ", 60))
}

func (m maker) value() any {
	return pick[any](m, m.text(), true, 1.5, -3.0, 1e300, int64(1<<60+1), []any{"a", 2.0}, map[string]any{"deep": map[string]any{m.text(): 7.0}})
}

func (m maker) metadata() map[string]any {
	return pick(m, nil, map[string]any{m.text(): m.value(), "k": m.value()})
}

func (m maker) part() *a2a.Part {
	content := pick[a2a.PartContent](m, a2a.Text(m.text()), a2a.Data{Value: m.value()}, a2a.Data{}, a2a.Raw{0xff, 0}, a2a.Raw("text"), a2a.URL("file:///a"))
	return &a2a.Part{Content: content, Filename: m.text(), MediaType: m.text(), Metadata: m.metadata()}
}

func (m maker) message(task a2a.TaskInfo) *a2a.Message {
	return &a2a.Message{
		ID: pick(m, "", fmt.Sprint("m", m.Uint32())), TaskID: pick(m, "", task.TaskID), ContextID: pick(m, "", task.ContextID),
		Role: pick(m, a2a.MessageRoleUser, a2a.MessageRoleAgent, a2a.MessageRoleUnspecified), Parts: some(m, 2, m.part),
		Metadata: m.metadata(), Extensions: some(m, 1, m.text), ReferenceTasks: pick(m, nil, []a2a.TaskID{"other"}),
	}
}

func (m maker) artifact() *a2a.Artifact {
	return &a2a.Artifact{
		ID: pick[a2a.ArtifactID](m, "", "a", "b"), Name: m.text(), Description: m.text(),
		Parts: append(some(m, 1, m.part), m.part()), Metadata: m.metadata(), Extensions: some(m, 1, m.text),
	}
}

func (m maker) time() *time.Time { return pick(m, nil, new(time.Unix(1e9, m.Int64N(4)).UTC())) }

func (m maker) state() a2a.TaskState {
	if m.IntN(6) == 0 {
		return pick(m, a2a.TaskStateCompleted, a2a.TaskStateFailed, a2a.TaskStateCanceled, a2a.TaskStateRejected)
	}
	return pick(m, a2a.TaskStateSubmitted, a2a.TaskStateWorking, a2a.TaskStateInputRequired, a2a.TaskStateAuthRequired, a2a.TaskStateUnspecified, "working")
}

func (m maker) status(task a2a.TaskInfo) a2a.TaskStatus {
	return a2a.TaskStatus{State: m.state(), Timestamp: m.time(), Message: pick(m, nil, m.message(task))}
}

// task keeps some of an old task, and adds to that.
func (m maker) task(old *a2a.Task) *a2a.Task {
	about := old.TaskInfo()
	task := &a2a.Task{
		ID: old.ID, ContextID: old.ContextID, Status: m.status(about), Metadata: m.metadata(),
		History:   slices.Concat(old.History[:m.IntN(len(old.History)+1)], some(m, 2, func() *a2a.Message { return m.message(about) })),
		Artifacts: slices.Concat(old.Artifacts[:m.IntN(len(old.Artifacts)+1)], some(m, 1, m.artifact)),
	}
	if m.IntN(3) == 0 {
		task.History, task.Status.Message = old.History, old.Status.Message
	}
	return task
}

func (m maker) event(task *a2a.Task) a2a.Event {
	switch about := task.TaskInfo(); m.IntN(6) {
	case 0:
		return m.task(task)
	case 1:
		message := m.message(about)
		message.Role = a2a.MessageRoleUser
		return message
	case 2, 3:
		return &a2a.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: m.status(about), Metadata: m.metadata()}
	}
	a := m.artifact()
	known := slices.ContainsFunc(task.Artifacts, func(b *a2a.Artifact) bool { return a.ID == b.ID })
	return &a2a.TaskArtifactUpdateEvent{
		TaskID: task.ID, ContextID: task.ContextID, Artifact: a, Append: known && m.IntN(3) > 0, LastChunk: m.IntN(2) == 0, Metadata: m.metadata(),
	}
}

func identical[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s differs:\n got %s\nwant %s", what, asJSON(got), asJSON(want))
	}
}

// pair is a Store and a2a-go's own, which are given the same calls.
type pair struct {
	*fixture
	model *taskstore.InMemory
}

func TestGetListAndPullAgreeWithTheInMemoryStore(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m, now := maker{rand.New(rand.NewPCG(seed, 1))}, time.Unix(0, 0)
			p := pair{start(t), taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{
				Authenticator: a2asrv.NewTaskStoreAuthenticator(),
				TimeProvider:  func() time.Time { now = now.Add(time.Second); return now },
			})}
			for range 60 {
				n := m.IntN(8)
				p.step(m, []string{"alice", "alice", "alice", "bob"}[n%4], a2a.TaskID(fmt.Sprint("t", n)))
			}
			p.fixture = open(t, p.dir)
			for range 10 {
				p.compareLists(pick(m, "alice", "alice", "bob", "carol"), a2a.ListTasksRequest{
					ContextID: pick(m, "", "", "c1"), Status: pick(m, "", "", m.state()), StatusTimestampAfter: m.time(),
					PageSize: m.IntN(5), HistoryLength: pick(m, nil, new(m.IntN(4)-1)), IncludeArtifacts: m.IntN(2) == 0,
				})
			}
			p.verify()
		})
	}
}

// step creates or updates a task in both stores.
func (p pair) step(m maker, user string, id a2a.TaskID) {
	t, ctx := p.t, as(p.t, user)
	puller, err := p.Puller(ctx, id)
	check(t, err)
	var event a2a.Event
	var version taskstore.TaskVersion
	if old, missing := p.model.Get(ctx, id); missing != nil {
		task := m.task(&a2a.Task{ID: id, ContextID: pick(m, "", "c1", "c2")})
		_, err = p.model.Create(ctx, task)
		check(t, err)
		version, err = p.Create(ctx, task)
		event = task
	} else if old.Task.Status.State.Terminal() {
		return
	} else {
		event = m.event(old.Task)
		req := &taskstore.UpdateRequest{Event: event, PrevTask: old.Task}
		req.Task, err = a2aevent.ApplyUpdate(old.Task, event)
		check(t, err)
		_, err = p.model.Update(ctx, req)
		check(t, err)
		before := asJSON(req)
		version, err = p.Update(ctx, req)
		equal(t, asJSON(req), before)
	}
	check(t, err)

	got, err := p.Get(ctx, id)
	check(t, err)
	want, err := p.model.Get(ctx, id)
	check(t, err)
	want.Version = version
	identical(t, "the task", got, want)
	if _, isMessage := event.(*a2a.Message); !isMessage {
		pulled, err := puller.Pull(ctx, id, nil)
		check(t, err)
		identical(t, "the event", pulled.Messages, []*eventqueue.Message{{Event: event, TaskVersion: version, Protocol: a2a.Version}})
	}
}

func (p pair) compareLists(user string, req a2a.ListTasksRequest) {
	t, ctx, modelReq := p.t, as(p.t, user), req
	for more := true; more; more = req.PageToken != "" {
		got, err := p.List(ctx, &req)
		check(t, err)
		want, err := p.model.List(ctx, &modelReq)
		check(t, err)
		req.PageToken, modelReq.PageToken = got.NextPageToken, want.NextPageToken
		equal(t, fmt.Sprint(got.TotalSize, got.PageSize, req.PageToken == ""), fmt.Sprint(want.TotalSize, want.PageSize, modelReq.PageToken == ""))
		equal(t, asJSON(got.Tasks), asJSON(append([]*a2a.Task{}, want.Tasks...)))
	}
}
