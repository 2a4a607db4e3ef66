package console

import (
	"cmp"
	"context"
	"slices"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/setup"
	"github.com/stowage-registry/stowage/shims/view"
)

// firstSteps show how to publish to a repository that has nothing yet.
type firstSteps struct {
	repository string
	commands   view.Snippet
}

// target never has the visitor's own token, which no page may show.
func (v *visit) target(repository *v1.Repository) (setup.Target, error) {
	target, err := setup.NewTarget(v.origin(), shims.Find(repository.GetFormat()).Prefix, repository)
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
	var snippets []view.Snippet
	for _, tool := range v.format().Tools {
		if tool.NeedsToken && target.Token == "" {
			continue
		}
		text, err := tool.Text(target)
		if err != nil {
			return err
		}
		snippets = append(snippets, view.Snippet{Title: tool.Title, Text: text})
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
	if firstPublish := shims.Find(repository.GetFormat()).Console.FirstPublish; firstPublish != nil {
		steps.commands = firstPublish(target)
	}
	return steps, err
}
