package appc

import (
	"podinit/internal/document"
	"podinit/manifest/internal/format"
)

// readProcess takes appc's fields out of an `app` section.
func (r *reader) readProcess(app *document.Node, at document.Place, scope isolatorScope) {
	if exec := at.Take("exec"); exec.Written() {
		format.CarryVerbatim(app, "command", exec)
	} else if scope == appScope && !at.Node.Has("command") {
		r.Errorf(exec, "is required, since this `app` section replaces the whole of the image's")
	}
	if workingDir := at.Take("workingDirectory"); isGiven(workingDir) {
		app.Carry("workingDir", workingDir)
	} else {
		app.With("workingDir", document.String, "/")
	}
	security := app.Child("securityContext", document.Map, at)
	for _, name := range []string{"user", "group"} {
		if who := at.Take(name); isGiven(who) {
			security.Carry(name, who)
		} else {
			r.Errorf(who, `is required, such as "0"`)
		}
	}
	security.Carry("supplementalGroups", at.Take("supplementaryGIDs"))
	environment := at.Take("environment")
	for _, pair := range r.Maps(environment) {
		format.CarryVerbatim(pair.Node, "value", pair.Field("value"))
		app.Child("env", document.List, environment).Push(pair.Pinned())
	}
	r.readEventHandlers(app, at.Take("eventHandlers"))
	ports := at.Take("ports")
	for _, port := range r.Maps(ports) {
		number := port.Take("port")
		if number.Node == nil {
			number.Node = number.Made(document.Null, "")
		}
		port.Node.Set("containerPort", number.Pinned())
		// As appc's own tools write it, 0 is the default.
		if port.Field("count").Text() == "0" {
			port.Node.Remove("count")
		}
		app.Child("ports", document.List, ports).Push(port.Pinned())
	}
	r.readIsolators(app, at.Take("isolators"), scope)
}

func (r *reader) readEventHandlers(app *document.Node, list document.Place) {
	for _, handler := range r.Maps(list) {
		name, command := handler.Field("name"), handler.Field("exec")
		lifecycle := app.Child("lifecycle", document.Map, list)
		var hook string
		switch name.Text() {
		case "pre-start":
			hook = "preStart"
		case "post-stop":
			hook = "postStop"
		}
		switch {
		case hook == "":
			r.Errorf(name, "must be pre-start or post-stop")
		case lifecycle.Has(hook):
			r.Errorf(name, "an app has at most one %s handler", name.Text())
		case !command.Written():
			r.Errorf(command, "is required")
		default:
			format.CarryVerbatim(lifecycle.Child(hook, document.Map, handler).Child("exec", document.Map, handler),
				"command", command)
		}
	}
}

// isGiven reports whether a value is written as anything but "", which appc's tools write for none.
func isGiven(at document.Place) bool {
	return at.Text() != "" || (at.Written() && at.Node.Kind >= document.List)
}
