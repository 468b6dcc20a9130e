package compose

import (
	"strings"

	"podinit/internal/document"
)

// Render returns one Compose file that means the same as the project, with no need of its other files, its variables
// or a builder. move is given each string, and may change the paths in it.
func (p *Project) Render(move func(text string) string) []byte {
	root := p.reply.Model.Place()
	root.Node.With("name", document.String, p.reply.Name)
	for _, service := range entries(root.Field("services")) {
		if service.at.Field("build").Written() {
			service.at.Node.With("image", document.String, imageName(p.reply.Name, service))
			service.at.Node.Remove("pull_policy")
		}
		for _, inactive := range p.reply.Inactive {
			if dependencies := service.at.Field("depends_on"); dependencies.IsMap() {
				dependencies.Node.Remove(inactive)
			}
		}
		for _, key := range []string{"build", "profiles", "label_file"} {
			service.at.Node.Remove(key)
		}
	}
	for _, secret := range entries(root.Field("secrets")) {
		// A secret cannot be written with its content, but the loader takes that from this key in place of a variable.
		if content := secret.at.Take("content"); content.Written() {
			secret.at.Node.With("environment", document.String, "PODINIT_NO_VARIABLE").
				With("x-#value", document.String, content.Text())
		}
	}
	root.Node.Visit(func(n *document.Node) {
		if n.Kind == document.String {
			n.Text = strings.ReplaceAll(move(n.Text), "$", "$$")
		}
	})
	return append(root.Node.AppendJSON(nil), '\n')
}

// imageName returns the image of a service, which the project names if the service does not.
func imageName(project string, service entry) string {
	if name := service.at.Field("image").Text(); name != "" {
		return name
	}
	return strings.ToLower(project + "-" + service.key)
}
