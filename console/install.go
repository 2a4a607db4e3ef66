package console

import (
	"cmp"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/setup"
)

// installLines quote every name, since they will be pasted into a shell or a build file.
func (v *visit) installLines(view versionView) ([]snippet, error) {
	target, err := v.target(v.repository)
	if err != nil {
		return nil, err
	}
	switch v.repository.GetFormat() {
	case v1.Format_FORMAT_NPM:
		return []snippet{npmInstall(target, view)}, nil
	case v1.Format_FORMAT_MAVEN:
		return mavenDependencies(view), nil
	case v1.Format_FORMAT_OCI:
		return []snippet{imagePull(target, view)}, nil
	default:
		return curlDownload(target, view, v.repository.GetPublic()), nil
	}
}

// npmInstall names the registry, or an unconfigured npm would take a public package of the same name.
func npmInstall(target setup.Target, view versionView) snippet {
	flag, spec := "--registry=", setup.ShellWord(view.pkg+"@"+view.GetName())
	if scope, _, isScoped := strings.Cut(view.pkg, "/"); isScoped {
		flag = "--" + scope + ":registry="
	}
	if strings.HasPrefix(view.pkg, "-") {
		return snippet{"Install", "npm install " + setup.ShellWord(flag+target.URL) + " -- " + spec}
	}
	return snippet{"Install", "npm install " + spec + " " + setup.ShellWord(flag+target.URL)}
}

func mavenDependencies(view versionView) []snippet {
	group, artifact, _ := strings.Cut(view.pkg, ":")
	var kind string
	isJar := func(file *v1.File) bool { return strings.HasSuffix(file.GetName(), ".jar") }
	for _, extension := range []string{"war", "aar", "pom"} {
		has := func(file *v1.File) bool { return strings.HasSuffix(file.GetName(), "."+extension) }
		if kind == "" && slices.ContainsFunc(view.GetFiles(), has) && (extension != "pom" || !slices.ContainsFunc(view.GetFiles(), isJar)) {
			kind = "\n  <type>" + extension + "</type>"
		}
	}
	return []snippet{
		{"Maven", fmt.Sprintf("<dependency>\n  <groupId>%s</groupId>\n  <artifactId>%s</artifactId>\n  <version>%s</version>%s\n</dependency>",
			html.EscapeString(group), html.EscapeString(artifact), html.EscapeString(view.GetName()), kind)},
		{"Gradle", "implementation " + setup.GroovyString(view.pkg+":"+view.GetName())},
	}
}

func imagePull(target setup.Target, view versionView) snippet {
	image, tag := target.Host+"/"+target.Repository+"/"+view.pkg, cmp.Or(view.foundByTag, pullTag(view.Version))
	reference := image + "@" + view.GetName()
	if tag != "" {
		reference = image + ":" + tag
	}
	switch {
	case view.image.isChart() && tag != "":
		// Helm writes the + of a version as _ in its tag.
		return snippet{"Pull", "helm pull " + setup.ShellWord("oci://"+image) + " " + setup.ShellWord("--version="+strings.ReplaceAll(tag, "_", "+"))}
	case view.image.runs():
		return snippet{"Pull", "docker pull " + setup.ShellWord(reference)}
	default:
		return snippet{"Pull", "oras pull " + setup.ShellWord(reference)}
	}
}

// curlDownload shows the way with the first file that is not the README.
func curlDownload(target setup.Target, view versionView, isPublic bool) []snippet {
	if len(view.GetFiles()) == 0 {
		return nil
	}
	at := slices.IndexFunc(view.GetFiles(), func(file *v1.File) bool { return !strings.EqualFold(file.GetName(), "README.md") })
	address := target.URL + url.PathEscape(view.pkg) + "/" + url.PathEscape(view.GetName())
	for segment := range strings.SplitSeq(view.GetFiles()[max(at, 0)].GetName(), "/") {
		address += "/" + url.PathEscape(segment)
	}
	login := `-u ":$STOWAGE_TOKEN" `
	if isPublic {
		login = ""
	}
	return []snippet{{"Download", "curl --fail -L -O " + login + setup.ShellWord(address)}}
}
