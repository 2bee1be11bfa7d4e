// Package picture recognises images, and makes them small enough for a reply.
package picture

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/gif" // A format that clients show.
	"image/jpeg"
	_ "image/png" // A format that clients show.
	"net/http"
	"slices"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // A format that clients show.

	"ctrbox/internal/api"
)

const (
	// maxPixels bounds the memory that a sandbox's file can make the server spend.
	maxPixels = 32 << 20
	// maxSide is the longest that clients take, and scaledSide the longest that models gain from.
	maxSide    = 8000
	scaledSide = 1568
)

// scaling lets one image be decoded at a time.
var scaling = make(chan struct{}, 1)

// Is reports whether data begins like a PNG, JPEG, GIF or WebP.
func Is(data []byte) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, http.DetectContentType(data))
}

// Fit returns data as an image of at most limit bytes in base64, scaled down where need be.
// It is false for data that is no image, or too large to decode.
func Fit(data []byte, limit int) (api.Image, bool) {
	size, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || size.Width <= 0 || size.Height <= 0 {
		return api.Image{}, false
	}
	longest := max(size.Width, size.Height)
	if base64.StdEncoding.EncodedLen(len(data)) <= limit && longest <= maxSide {
		return api.Image{MIMEType: "image/" + format, Base64: base64.StdEncoding.EncodeToString(data)}, true
	}
	if size.Width > maxPixels/size.Height {
		return api.Image{}, false
	}
	scaling <- struct{}{}
	defer func() { <-scaling }()
	source, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return api.Image{}, false
	}
	for side := min(longest, scaledSide); side >= min(longest, 256); side = side * 2 / 3 {
		scaled := image.NewRGBA(image.Rect(0, 0, max(1, size.Width*side/longest), max(1, size.Height*side/longest)))
		draw.Draw(scaled, scaled.Rect, image.White, image.Point{}, draw.Src)
		draw.ApproxBiLinear.Scale(scaled, scaled.Rect, source, source.Bounds(), draw.Over, nil)
		var encoded bytes.Buffer
		if jpeg.Encode(&encoded, scaled, &jpeg.Options{Quality: 85}) == nil && base64.StdEncoding.EncodedLen(encoded.Len()) <= limit {
			return api.Image{MIMEType: "image/jpeg", Base64: base64.StdEncoding.EncodeToString(encoded.Bytes())}, true
		}
	}
	return api.Image{}, false
}
