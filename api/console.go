package api

import (
	"embed"
	"net/http"

	"github.com/gin-gonic/gin"
)

//go:embed console
var consoleFiles embed.FS

// consolePolicy allows the console's own files and calls. Trusted types make it an error to hand
// the DOM a string as markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// consoleRoutes serves the console's files. They hold no data, so they need no token.
func consoleRoutes(router *gin.Engine) {
	serve := func(path, file string) {
		router.GET(path, func(c *gin.Context) {
			c.Header("Content-Security-Policy", consolePolicy)
			c.Header("X-Content-Type-Options", "nosniff")
			c.Header("Referrer-Policy", "no-referrer")
			c.Header("Cache-Control", "no-cache")
			http.ServeFileFS(c.Writer, c.Request, consoleFiles, "console/"+file)
		})
	}
	serve("/", "index.html")
	files, _ := consoleFiles.ReadDir("console") // the compiler has checked that it is there
	for _, file := range files {
		serve("/console/"+file.Name(), file.Name())
	}
}
