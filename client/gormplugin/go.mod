module github.com/unstale/unstale/client/gormplugin

go 1.23

require gorm.io/gorm v1.25.5

require (
	github.com/jinzhu/inflection v1.0.0 // indirect
	github.com/jinzhu/now v1.1.5 // indirect
)
