package install

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var imageLine = regexp.MustCompile(`(?m)^ +image: "(.*)"$`)

// checkImages passes if a manifest has containers, and all have this image.
func checkImages(t *testing.T, manifest, want string) {
	t.Helper()
	images := imageLine.FindAllStringSubmatch(manifest, -1)
	require.NotEmpty(t, images)
	for _, image := range images {
		assert.Equal(t, want, image[1])
	}
}

func TestADigestTakesThePlaceOfTheTag(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	manifest, err := render(t, "--values=testdata/companions.yaml",
		"--set=image.repository=example.test:5000/balancer,image.tag=old,image.digest="+digest)
	require.NoError(t, err)
	checkImages(t, manifest, "example.test:5000/balancer@"+digest)
}
