// Package clients runs one list of scenarios against the Python and TypeScript clients, on a local
// journal and through a server. It needs Python and Node, so its tests have the build tag clients:
//
//	go test -tags clients ./internal/testkit/clients
//
// Each language has a small driver in testdata, and every assertion is in Go.
package clients
