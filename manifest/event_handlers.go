package manifest

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"podinit/internal/document"
)

func (h *EventHandler) fillDefaults() {
	h.TimeoutSeconds = cmp.Or(h.TimeoutSeconds, 5)
	h.MaxPerMinute = cmp.Or(h.MaxPerMinute, 10)
}

// handlerWords are the texts of the event handlers that may be expanded with the app's variables.
func (p *Pod) handlerWords(a *App) (words []string) {
	for _, h := range p.OnEvent {
		if p.appLike(h.Like) != a {
			continue
		}
		if h.Exec != nil {
			words = append(words, h.Exec.Command...)
		}
		if h.HTTPPost != nil {
			words = append(words, h.HTTPPost.URL)
			for _, header := range h.HTTPPost.HTTPHeaders {
				words = append(words, string(header.Value))
			}
		}
	}
	return words
}

// appLike finds the app that a handler's `like` names, which by default is the first main app that is enabled.
func (p *Pod) appLike(name string) *App {
	for _, a := range p.Apps {
		isMain, isEnabled := cmp.Or(a.Role, Main) == Main, a.Enabled == nil || *a.Enabled
		if name == "" && isMain && isEnabled || name != "" && (a.Name == name || a.ReplicaOf == name) {
			return a
		}
	}
	return nil
}

// checkEventHandlers checks `onEvent` as it is written.
func (v *validator) checkEventHandlers() {
	const mostPerMinute = 6000
	for i, h := range v.pod.OnEvent {
		at := v.pod.at.Field("onEvent").Index(i)
		if len(h.Events) == 0 {
			v.Errorf(at.Field("events"), "is required, as a list such as [gaveUp, oomKilled, livenessFailed]")
		}
		v.OneOf(at, "exec", "httpPost")
		like := v.pod.appLike(h.Like)
		if like == nil && h.Like != "" && v.namesAreSound() {
			v.Errorf(at.Field("like"), "there is no app %q%s", h.Like, document.DidYouMean(h.Like, v.pod.AppNames()))
		}
		like = cmp.Or(like, &App{})
		v.checkExec(like, at.Field("exec"), h.Exec)
		if h.HTTPPost != nil {
			v.checkHTTPPost(like, at.Field("httpPost"), h.HTTPPost)
		}
		if limit := at.Field("timeoutSeconds"); limit.Written() && h.TimeoutSeconds == 0 {
			v.Errorf(limit, "must be more than 0")
		}
		if limit := at.Field("maxPerMinute"); limit.Written() && (h.MaxPerMinute == 0 || h.MaxPerMinute > mostPerMinute) {
			v.Errorf(limit, "must be from 1 to %d", mostPerMinute)
		}
	}
}

func (v *validator) checkHTTPPost(like *App, at document.Place, post *HTTPPostAction) {
	// The URL may hold a secret, so no message repeats it.
	text := like.Expand([]string{post.URL})[0]
	address, err := url.Parse(text)
	isValid := err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	if !isValid && !strings.Contains(text, "$(") {
		v.Errorf(at.Field("url"), "must be an address that starts with http:// or https://")
	}
	v.checkHeaders(at, post.HTTPHeaders)
}

// addRunners settles whom each handler is like, and adds an app for each command. That app is prepared and admitted as
// any other is, but only the handler starts it.
func (v *validator) addRunners(standsFor map[string][]string) {
	p := v.pod
	for i := range p.OnEvent {
		h := &p.OnEvent[i]
		like := p.appLike(h.Like)
		if like == nil {
			if _, isOff := standsFor[h.Like]; isOff {
				v.Errorf(p.at.Field("onEvent").Index(i).Field("like"), "app %q is off; name one that is not", h.Like)
			}
			continue
		}
		if like.Name != p.commandApp {
			h.Like = like.Name
		}
		if h.Exec == nil {
			continue
		}
		runner := &App{
			Name:             p.freeName("on-event"),
			Dormant:          true,
			IsRunner:         true,
			Command:          h.Exec.Command,
			Image:            like.Image,
			ImagePullPolicy:  like.ImagePullPolicy,
			ImageHealthCheck: new(false),
			Rootfs:           like.Rootfs,
			Env:              slices.Clone(like.Env),
			EnvFile:          like.EnvFile,
			Inherited:        like.Inherited,
			WorkingDir:       like.WorkingDir,
			CreateWorkingDir: like.CreateWorkingDir,
			VolumeMounts:     slices.Clone(like.VolumeMounts),
			Resources:        like.Resources,
			SecurityContext:  like.SecurityContext,
			Umask:            like.Umask,
			at:               like.at,
		}
		runner.fillDefaults(p)
		runner.fillReactions(Never)
		h.Runner, p.Apps = runner.Name, append(p.Apps, runner)
	}
}

// AppOf returns the app with whose variables a handler's texts are expanded.
func (p *Pod) AppOf(h *EventHandler) *App { return cmp.Or(p.appLike(cmp.Or(h.Runner, h.Like)), &App{}) }
