package api

import "encoding/json"

// An Inspection is the answer to GET /v1/inspect.
type Inspection struct {
	// Manifest is the native manifest that the pod runs, with no secret and no file's content.
	Manifest json.RawMessage `json:"manifest"`
	// Pids are those of the apps' commands, as PID 1 sees them. One that is not running has 0, or no entry.
	Pids map[string]int `json:"pids"`
}
