package server

import (
	"io"
	"net/http"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/projection"
)

// download never gives a type that a browser would show.
func (c *call) download(q api.BlobParams) error {
	ctx := c.r.Context()
	if !c.reads() {
		if err := c.checkRunHas(q); err != nil {
			return err
		}
	}
	blob, err := c.engine.FindBlob(ctx, q.Digest)
	if err != nil {
		return err
	}
	if q.Verify {
		if err := c.checkContent(blob); err != nil {
			return err
		}
	}
	return c.send(blob)
}

// checkContent reads a blob to its end, where its digest is checked.
func (c *call) checkContent(blob projection.Blob) error {
	content, err := c.engine.OpenBlob(c.r.Context(), blob)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	return err
}

// checkRunHas is for a runner. The run is known to be its own, and the content must be the run's.
func (c *call) checkRunHas(q api.BlobParams) error {
	own, _, err := c.engine.ScanArtifacts(c.r.Context(), engine.ArtifactQuery{Run: q.Run, AllVersions: true}, 0, 0)
	if err != nil {
		return err
	}
	for a, err := range own {
		if err != nil || a.Digest == q.Digest {
			return err
		}
	}
	return c.grant.Need("content that is not the run's", readingRoles...)
}

// send gives no length, so that content which fails its digest at the end arrives cut off.
func (c *call) send(blob projection.Blob) error {
	content, err := c.engine.OpenBlob(c.r.Context(), blob)
	if err != nil {
		return err
	}
	defer content.Close()
	c.w.Header().Set("Content-Disposition", `attachment; filename="`+blob.Digest.String()+`"`)
	_, err = io.Copy(c, content)
	c.begin(http.StatusOK)
	return err
}
