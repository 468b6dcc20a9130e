// Command podinit-compose loads a Compose project for podinit, as package project describes. `make build` appends it
// to podinit's file. A podinit that `go install` made finds it in its own directory.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"

	"podinit/manifest/compose/project"
	"podinit/manifest/compose/reference"
)

func main() {
	// A usual project is loaded before the first collection.
	debug.SetGCPercent(400)
	var request project.Request
	err := json.NewDecoder(os.Stdin).Decode(&request)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(reference.Load(&request))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "podinit-compose:", err)
		os.Exit(1)
	}
}
