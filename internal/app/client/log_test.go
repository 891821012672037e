package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/journal"
)

func TestAWaitEndsWhenTheServersLogHasBecomeShorter(t *testing.T) {
	heads := make(chan int, 2)
	heads <- 8
	heads <- 3
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == api.Identify.Path:
			fmt.Fprint(w, `{"journal":"j"}`)
		case r.URL.Query().Has("wait"):
			http.Error(w, `{"error":{"code":"timeout","message":"the wait is over"}}`, http.StatusRequestTimeout)
		default:
			fmt.Fprintf(w, `{"seq":%d}`, <-heads)
		}
	}))
	defer server.Close()
	c, err := Open(t.Context(), server.URL, Options{Token: "t"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if head, err := c.Log().Wait(t.Context(), 8); !errors.Is(err, journal.ErrHistoryChanged) || head.Seq != 3 {
		t.Errorf("got %v, %v", head, err)
	}
}
