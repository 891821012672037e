package aggregate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/aggregate"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

type Room struct{ Guest string }

type Booked struct{ Guest string }

func (e Booked) Apply(r *Room) { r.Guest = e.Guest }

var rooms = aggregate.New("room", 1, aggregate.Named[Booked]("booked"))

var ErrTaken = errors.New("the room is taken")

func book(room, guest string) engine.Command {
	return rooms.Decide(room, func(r Room) ([]aggregate.Event[Room], error) {
		if r.Guest != "" {
			return nil, ErrTaken
		}
		return []aggregate.Event[Room]{Booked{guest}}, nil
	}, guest)
}

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "hotel")
	e, err := engine.Create(ctx, dir, engine.Options{Projections: []projection.Custom{rooms.Projection()}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	defer e.Close()

	for _, guest := range []string{"first", "second"} {
		_, err := e.Do(ctx, engine.Request{Command: book("12", guest)})
		fmt.Println(guest, errors.Is(err, ErrTaken))
	}
	fmt.Println(rooms.Get(ctx, e, "12"))
	// Output:
	// first false
	// second true
	// {first} <nil>
}
