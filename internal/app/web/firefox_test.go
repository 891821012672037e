//go:build browser

package web_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"golang.org/x/net/websocket"
)

// firefox drives a tab over WebDriver BiDi. It reads events only while it waits for an answer.
type firefox struct {
	*tab
	conn    *websocket.Conn
	lastID  int
	context string
}

// firefoxSettings keep the browser on loopback, and to few processes.
const firefoxSettings = `user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("fission.autostart", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// startFirefox returns the address at which it takes commands.
func startFirefox(t *testing.T) string {
	t.Helper()
	path, profile := findBrowser(t, "firefox-esr"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxSettings), 0o600))
	cmd := exec.CommandContext(t.Context(), path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0", "--remote-allow-origins", "http://127.0.0.1", "about:blank")
	cmd.Env = append(os.Environ(), "HOME="+profile)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	// Its other processes hold the pipe, and must be gone before the profile is removed.
	gone := make(chan struct{})
	t.Cleanup(func() {
		<-gone
		_ = cmd.Wait() // It has been killed.
	})
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), "WebDriver BiDi listening on "); found {
			go func() {
				_, _ = io.Copy(io.Discard, stderr)
				close(gone)
			}()
			return address
		}
	}
	close(gone)
	t.Fatal("Firefox ended before it listened")
	return ""
}

func newFirefox(t *testing.T) *tab {
	t.Helper()
	conn, err := websocket.Dial(startFirefox(t)+"/session", "", "http://127.0.0.1")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	f := &firefox{tab: new(tab), conn: conn}
	f.driver = f
	_, err = f.call("session.new", `{"capabilities":{}}`)
	must(t, err)
	created, err := f.call("browsingContext.create", `{"type":"tab"}`)
	must(t, err)
	f.context = created.Context
	_, err = f.call("session.subscribe", `{"events":["log.entryAdded","network.beforeRequestSent"],"contexts":[%q]}`, f.context)
	must(t, err)
	return f.tab
}

// bidiResult has what the tests read of any command's result.
type bidiResult struct {
	Context          string
	Result           struct{ Value string }
	ExceptionDetails struct{ Text string }
}

func (f *firefox) call(method, params string, args ...any) (bidiResult, error) {
	f.lastID++
	if err := f.conn.SetDeadline(time.Now().Add(2 * patience)); err != nil {
		return bidiResult{}, err
	}
	if err := websocket.Message.Send(f.conn, fmt.Sprintf(`{"id":%d,"method":%q,"params":%s}`, f.lastID, method, fmt.Sprintf(params, args...))); err != nil {
		return bidiResult{}, err
	}
	for {
		var message struct {
			ID              int
			Method, Message string
			Result          bidiResult
			Params          struct {
				Text    string
				Request struct{ URL string }
			}
		}
		switch err := websocket.JSON.Receive(f.conn, &message); {
		case err != nil:
			return bidiResult{}, err
		case message.Method == "log.entryAdded":
			f.note(&f.complaints, message.Params.Text)
		case message.Method == "network.beforeRequestSent":
			f.note(&f.requests, message.Params.Request.URL)
		case message.Message+message.Result.ExceptionDetails.Text != "":
			return bidiResult{}, errors.New(message.Message + message.Result.ExceptionDetails.Text)
		case message.ID == f.lastID:
			return message.Result, nil
		}
	}
}

func quoteJSON(text string) []byte {
	quoted, _ := json.Marshal(text) //nolint:errchkjson // A string always can be.
	return quoted
}

func (f *firefox) navigate(url string) error {
	_, err := f.call("browsingContext.navigate", `{"context":%q,"url":%s,"wait":"complete"}`, f.context, quoteJSON(url))
	return err
}

func (f *firefox) evaluate(expression string) (string, error) {
	answer, err := f.call("script.evaluate", `{"target":{"context":%q},"expression":%s,"awaitPromise":true}`, f.context, quoteJSON(expression))
	return answer.Result.Value, err
}

// webDriverKeys gives keys the codes that they have in WebDriver.
var webDriverKeys = strings.NewReplacer(kb.Backspace, "\ue003", kb.Tab, "\ue004", kb.Enter, "\ue006", kb.Escape, "\ue00c", kb.ArrowUp, "\ue013", kb.ArrowDown, "\ue015")

func (f *firefox) press(keys string) error {
	var actions []string
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, fmt.Sprintf(`{"type":"keyDown","value":%s},{"type":"keyUp","value":%[1]s}`, quoteJSON(string(key))))
	}
	_, err := f.call("input.performActions", `{"context":%q,"actions":[{"type":"key","id":"keyboard","actions":[%s]}]}`, f.context, strings.Join(actions, ","))
	return err
}
