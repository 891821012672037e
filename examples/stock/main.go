// Command stock keeps a shop's stock in a journal. However many copies run at once, none sells an
// item that is not there, and each time that an item runs low, the buyer gets exactly one task.
//
//	stock DIR receive bolt 10
//	stock DIR order bolt 3 order-17   # the last word is the order's id; repeating it orders nothing more
//	stock DIR list
//	stock DIR reorder                 # reacts to the orders so far; add --follow to go on
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"github.com/taskjournal/taskjournal/aggregate"
	"github.com/taskjournal/taskjournal/consumer"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

type (
	item     struct{ OnHand int }
	received struct{ Count int }
	ordered  struct{ Count int }
	ranLow   struct{ Left int }
	events   = []aggregate.Event[item]
)

func (e received) Apply(i *item) { i.OnHand += e.Count }
func (e ordered) Apply(i *item)  { i.OnHand -= e.Count }
func (ranLow) Apply(*item)       {}

var items = aggregate.New("item", 1,
	aggregate.Named[received]("received"), aggregate.Named[ordered]("ordered"), aggregate.Named[ranLow]("ran-low"))

const low = 3

var errSoldOut = errors.New("there are not that many")

// order takes items from the stock and gives the packer a task, both or neither.
func order(name string, count int, id string) engine.Request {
	take := items.Decide(name, func(i item) (events, error) {
		switch left := i.OnHand - count; {
		case left < 0:
			return nil, fmt.Errorf("%w: %d are left", errSoldOut, i.OnHand)
		case left < low && i.OnHand >= low:
			return events{ordered{count}, ranLow{left}}, nil
		}
		return events{ordered{count}}, nil
	}, count)
	pack := engine.CreateTask{ID: id, To: "packer", Description: fmt.Sprintf("Pack %d × %s", count, name)}
	return engine.Request{Key: id, Command: engine.Batch{Commands: []engine.Command{take, pack}}}
}

// reorder reacts to an item that has run low. Its task is stored together with its place in the log.
func reorder(_ context.Context, r *journal.Record) ([]engine.Command, error) {
	found, err := items.Decode(r)
	if event, ok := found.Event.(ranLow); ok {
		return []engine.Command{engine.CreateTask{To: "buyer", Description: fmt.Sprintf("Buy more of %s: %d left", found.ID, event.Left)}}, nil
	}
	return nil, err
}

func run(ctx context.Context, out io.Writer, args []string) error {
	args = append(args, "", "", "", "", "")
	dir, verb, name, id := args[0], args[1], args[2], args[4]
	count, _ := strconv.Atoi(args[3])
	e, err := engine.Open(ctx, dir, engine.Options{Actor: "shop", Projections: []projection.Custom{items.Projection()}})
	if err != nil {
		return err
	}
	defer e.Close()
	switch {
	case verb == "receive" && count > 0:
		_, err = e.Do(ctx, engine.Request{Command: items.Decide(name, func(item) (events, error) { return events{received{count}}, nil })})
	case verb == "order" && count > 0:
		_, err = e.Do(ctx, order(name, count, id))
	case verb == "reorder":
		err = consumer.Run(ctx, e, consumer.Options{Name: "reorder", Drain: name != "--follow"}, reorder)
	case verb == "list":
		for entry, err := range items.Range(ctx, e, aggregate.IDs{}) {
			if err != nil {
				return err
			}
			fmt.Fprintln(out, entry.ID, entry.State.OnHand)
		}
	default:
		err = errors.New("give DIR and one of: receive ITEM COUNT; order ITEM COUNT ID; list; reorder [--follow]")
	}
	return err
}

func main() {
	if err := run(context.Background(), os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
