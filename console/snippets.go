package console

import (
	"cmp"
	"context"
	"slices"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/setup"
)

// snippet is text to copy.
type snippet struct{ title, text string }

// firstSteps show how to publish to a repository that has nothing yet.
type firstSteps struct {
	repository string
	commands   snippet
}

// target never has the visitor's own token, which no page may show.
func (v *visit) target(repository *v1.Repository) (setup.Target, error) {
	target, err := setup.NewTarget(v.origin(), repository)
	if v.caller != nil || !repository.GetPublic() {
		target.User, target.Token = cmp.Or(v.caller.GetName(), "user"), setup.Placeholder
	}
	return target, err
}

func (v *visit) setup(context.Context) error {
	target, err := v.target(v.repository)
	if err != nil {
		return err
	}
	var snippets []snippet
	for _, tool := range setup.Tools {
		if tool.Format != v.repository.GetFormat() || tool.NeedsToken && target.Token == "" {
			continue
		}
		text, err := tool.Text(target)
		if err != nil {
			return err
		}
		snippets = append(snippets, snippet{tool.Title, text})
	}
	return v.show(v.scopeFrame("Set up"), setupPage(v, target, snippets))
}

// firstStepsIn prefers npm, which has the shortest way. It returns nil if the caller can publish nowhere.
func (v *visit) firstStepsIn(rows []repositoryRow) (*firstSteps, error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row repositoryRow) bool {
		return row.GetKind() != v1.RepositoryKind_REPOSITORY_KIND_HOSTED || !v.may(publisher, row.GetName())
	})
	if len(rows) == 0 {
		return nil, nil
	}
	repository := slices.MinFunc(rows, func(a, b repositoryRow) int { return cmp.Compare(a.GetFormat(), b.GetFormat()) }).Repository
	target, err := v.target(repository)
	steps := &firstSteps{repository: repository.GetName()}
	switch image := target.Host + "/" + target.Repository + "/hello"; repository.GetFormat() {
	case v1.Format_FORMAT_NPM:
		steps.commands = snippet{"With npm", "mkdir hello && cd hello && npm init -y\n" +
			"echo " + setup.ShellWord(target.SchemelessURL()+":_authToken="+target.Token) + " > .npmrc\n" +
			"npm publish --registry " + setup.ShellWord(target.URL)}
	case v1.Format_FORMAT_OCI:
		steps.commands = snippet{"With Docker", "printf %s " + target.Token + " | docker login " + target.Host + " --username " + setup.ShellWord(target.User) + " --password-stdin\n" +
			"docker tag IMAGE " + image + "\ndocker push " + image}
	case v1.Format_FORMAT_GENERIC:
		steps.commands = snippet{"With curl", "curl --fail-with-body -u :" + target.Token + " -T FILE " + setup.ShellWord(target.URL+"hello/1.0/")}
	}
	return steps, err
}
