// Package gin tests package rowlatchhttp under gin.
package gin
