package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/statemachine"
)

// snakeNames are how protobuf and Python's models can also spell A2A's members.
var snakeNames = map[string]string{
	"task_id": "taskId", "context_id": "contextId", "message_id": "messageId", "artifact_id": "artifactId",
	"status_update": "statusUpdate", "artifact_update": "artifactUpdate", "media_type": "mediaType", "mime_type": "mimeType",
}

func camel(o object) object {
	for snake, name := range snakeNames {
		if o.has(snake) && !o.has(name) {
			value := o[snake]
			o = o.without(snake)
			o[name] = value
		}
	}
	return o
}

// a2aKind is what an object is.
type a2aKind int

const (
	a2aOther a2aKind = iota
	a2aTask
	a2aList
	a2aStatus
	a2aArtifact
	a2aMessage
)

// a2aWrappers are the members of a JSON-RPC reply, and of an event of version 1.0.
var a2aWrappers = []string{"result", "task", "statusUpdate", "artifactUpdate", "message"}

// unwrap finds the A2A object in a record. It goes by the members, which both versions share.
func unwrap(o object) (a2aKind, object) {
	switch o = camel(o); {
	case o["status"].Kind() == '{' && o.has("taskId"):
		return a2aStatus, o
	case o["status"].Kind() == '{' && (o.has("id") || o.object("status").has("state")):
		return a2aTask, o
	case o["artifact"].Kind() == '{' && (o.has("taskId") || o.object("artifact").has("parts")):
		return a2aArtifact, o
	case o.has("role", "parts"):
		return a2aMessage, o
	case o["tasks"].Kind() == '[':
		return a2aList, o
	}
	if i := slices.IndexFunc(a2aWrappers, func(name string) bool { return o[name].Kind() == '{' }); i >= 0 {
		return unwrap(o.object(a2aWrappers[i]))
	}
	return a2aOther, o
}

func resemblesA2A(o object) bool {
	kind, inner := unwrap(o)
	switch kind {
	case a2aList:
		tasks, _ := inner.list("tasks")
		return len(tasks) == 0 && len(inner) == 1 || inner.has("totalSize") || len(tasks) > 0 && resemblesA2A(objectOf(tasks[0]))
	case a2aTask, a2aStatus:
		return a2aState(inner) != "" || inner.has("contextId")
	default:
		return kind != a2aOther || o.has("jsonrpc")
	}
}

// a2aState returns "" for a state that is unknown. a2a-go would take any such, and
// every spelling of version 0.3, for unspecified.
func a2aState(o object) string {
	state, _ := statemachine.A2A().Lookup(strings.TrimPrefix(o.word("status.state"), "TASK_STATE_"))
	return state
}

func convertA2A(c *conversion) error {
	return c.each(func(rec record) error {
		ev := rec.event()
		switch kind, o := unwrap(rec.object); kind {
		case a2aTask:
			return c.send(c.a2aSnapshot(ev, o)...)
		case a2aList:
			return c.send(c.a2aSnapshots(ev, o)...)
		case a2aStatus:
			return c.send(c.a2aStatusUpdate(ev, o)...)
		case a2aArtifact:
			if c.a2aOrigin(ev, o, "taskId") {
				ev.takeArtifact(o["artifact"], o.text("append") == "true")
				o["artifact"] = jsontext.Value(ev.Source)
				ev.Source = encode(o)
			}
		case a2aMessage:
			if ev.Text = "a message"; o.has("taskId") && c.a2aOrigin(ev, o, "taskId") {
				ev = a2aSaid(ev, encode(o), rec.occurrence)
			}
		default:
			if ev.Text = "a JSON-RPC request or error"; !rec.has("jsonrpc") || rec.has("result") {
				ev.reject("unknown_record", "it is no A2A task, list, message or update")
			}
		}
		return c.send(ev)
	})
}

// a2aOrigin says how the task of o begins, if it is new: where it stands, since
// A2A keeps no transitions.
func (c *conversion) a2aOrigin(ev *event, o object, idField string) bool {
	ev.Origin = engine.ImportOrigin{
		To: c.To, Machine: statemachine.A2A().Name(), NoHistory: a2aState(o) != statemachine.Submitted,
		Metadata: object{"context_id": o["contextId"]}.metadata(nil),
	}
	return ev.identify(o, idField)
}

// takeStatus makes ev the status of o, and returns the status's message, if any.
func (e *event) takeStatus(o object, kind engine.ImportKind) jsontext.Value {
	status := o.object("status")
	e.Kind, e.State, e.Occurred = kind, a2aState(o), e.time(status, "timestamp")
	if e.Text = e.State; e.State == "" {
		e.reject("unknown_state", "its state is none of A2A's")
	}
	if status.has("message") {
		o["status"] = encode(status.without("message"))
	}
	e.Source = encode(o)
	return status["message"]
}

func (c *conversion) a2aStatusUpdate(ev *event, o object) []*event {
	if !c.a2aOrigin(ev, o, "taskId") {
		return []*event{ev}
	}
	message := ev.takeStatus(o, engine.ImportChange)
	if !present(message) {
		return []*event{ev}
	}
	said := a2aSaid(ev, message, 1)
	if said.Occurred = ev.Occurred; said.Metadata["message_id"] == "" { // Then equal words in two updates are two messages.
		said.key = keyOf(1, []byte(ev.key))
	}
	return []*event{ev, said}
}

// a2aSnapshots reads a page of a listing, whose own members are a note.
func (c *conversion) a2aSnapshots(page *event, o object) []*event {
	var events []*event
	for _, entry := range page.list(o, "tasks") {
		ev, content := page.piece(engine.ImportNote, entry), digestOf([]byte("listed"), canonical(entry))
		ev.key = content.key(c.seen.add(content))
		events = append(events, c.a2aSnapshot(ev, camel(objectOf(entry)))...)
	}
	page.Text, page.Source = "a page of a list of tasks", encode(o.without("tasks"))
	return append(events, page)
}

// a2aSnapshot reads a task as it stood. Later snapshots repeat its messages and
// artifacts, so those have keys of their own, and are stored once.
func (c *conversion) a2aSnapshot(ev *event, o object) []*event {
	if !c.a2aOrigin(ev, o, "id") {
		return []*event{ev}
	}
	metadata, from := o.object("metadata"), &ev.Origin
	ours := metadata.object("taskjournal") // As export writes it.
	from.From, from.To = ev.name(ours, "from"), cmp.Or(ev.name(ours, "to"), from.To)
	from.Priority = priority(ev, ours)
	from.Description = cmp.Or(ev.prose(ours, "description"), ev.prose(metadata, "description", "title"))
	from.Metadata = o.metadata(metadata.metadata(from.Metadata, "taskjournal"), "id", "contextId", "kind", "status", "history", "artifacts", "metadata")
	history, artifacts := ev.list(o, "history"), ev.list(o, "artifacts")
	if o = o.without(); history != nil {
		delete(o, "history")
	}
	if artifacts != nil {
		delete(o, "artifacts")
	}
	latest := ev.takeStatus(o, engine.ImportStatus)
	events, equal := []*event{ev}, tally{}
	for _, message := range history {
		events = append(events, a2aSaid(ev, message, equal.add(messageDigest(ev, message))))
	}
	if present(latest) {
		said := a2aSaid(ev, latest, 1)
		said.Occurred = ev.Occurred
		events = append(events, said)
	}
	for _, artifact := range artifacts {
		attached, content := ev.piece(engine.ImportArtifact, nil), digestOf([]byte(ev.Task), canonical(artifact))
		attached.key = content.key(equal.add(content))
		attached.takeArtifact(artifact, false)
		events = append(events, attached)
	}
	return events
}

// messageDigest leaves out what a message has only in some of the places where it appears.
func messageDigest(of *event, source jsontext.Value) digest {
	if o := camel(objectOf(source)); o != nil {
		source = encode(o.without("taskId", "contextId", "kind"))
	}
	return digestOf([]byte(of.Task), []byte("message"), canonical(source))
}

func a2aSaid(of *event, source jsontext.Value, occurrence int) *event {
	ev, o := of.piece(engine.ImportMessage, source), camel(objectOf(source))
	ev.key = messageDigest(of, source).key(occurrence)
	ev.Role = cmp.Or(strings.ToLower(strings.TrimPrefix(ev.name(o, "role"), "ROLE_")), noRole)
	ev.Metadata = object{"message_id": o["messageId"]}.metadata(nil)
	ev.takeContent(a2aPart)
	return ev
}

func (e *event) takeArtifact(source jsontext.Value, appends bool) {
	o := camel(objectOf(source))
	e.Kind, e.Source, e.Name = engine.ImportArtifact, []byte(source), cmp.Or(e.name(o, "name"), e.name(o, "artifactId"), "artifact")
	if e.Metadata = (object{"artifact_id": o["artifactId"]}).metadata(nil); appends {
		e.Metadata["append"] = "true"
	}
	e.takeContent(a2aPart)
}
