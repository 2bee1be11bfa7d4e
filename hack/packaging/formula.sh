#!/bin/sh
# Prints the Homebrew formula for the darwin archive in dist/. Usage: formula.sh REPOSITORY VERSION
set -eu
repository=${1%/} version=$2
archive=ctrbox-$version-darwin-arm64.tar.gz
checksum=$(sha256sum "dist/$archive")
cat <<FORMULA
class Ctrbox < Formula
  desc "MCP server that runs code in hardened containerd sandboxes"
  homepage "$repository"
  url "$repository/releases/download/v$version/$archive"
  version "$version"
  sha256 "${checksum%% *}"
  license "MIT"

  depends_on arch: :arm64
  depends_on "colima"
  depends_on :macos

  def install
    bin.install "bin/ctrbox"
    libexec.install "libexec/ctrbox"
    doc.install Dir["share/doc/ctrbox/*"]
    generate_completions_from_executable(bin/"ctrbox", "completion")
  end

  def caveats
    <<~TEXT
      Run this now, and after each upgrade:
        ctrbox setup
      Then add it to Claude Code:
        ctrbox register claude-code
    TEXT
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/ctrbox --version")
  end
end
FORMULA
