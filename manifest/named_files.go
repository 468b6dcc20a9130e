package manifest

// WrittenBundle is the app's `bundle` as the manifest has it, or empty.
func (a *App) WrittenBundle() string { return a.at.Field("bundle").Text() }
