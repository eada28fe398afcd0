#!/bin/sh
# progress.sh go build -v ... runs the build, and counts its lines for modules and packages instead of showing each.
{
	"$@" 2>&1
	echo "build-status $?"
} | {
	modules=0 packages=0 status=1
	while IFS= read -r line; do
		case $line in
		"build-status "*) status=${line#* } ;;
		"go: downloading "*) [ $((modules += 1)) -gt 1 ] && [ $((modules % 50)) -ne 0 ] || echo "  downloading module $modules" ;;
		"" | *[!A-Za-z0-9./_~-]*) printf '%s\n' "$line" >&2 ;;
		*) [ $(((packages += 1) % 100)) -ne 0 ] || echo "  compiling package $packages" ;;
		esac
	done
	exit "$status"
}
