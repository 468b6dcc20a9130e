package api

// What starts a detached pod again is in its record, so a start that fails puts it back with the rest.
// It has the first of these names until a command stops the pod, and then the second.
const (
	ResumeFile  = "resume.json"
	StoppedFile = "stopped.json"
)
