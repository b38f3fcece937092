#!/usr/bin/env bash
# Packs the binaries that `make dist` left in DIR/build/OS/ARCH.
# Usage: pack.sh DIR VERSION OS/ARCH...
set -euo pipefail
umask 022

dist=$(cd "$1" && pwd) version=$2
shift 2
cd "$(dirname "$0")"
made=()

# The archive's files belong to root, and not to whoever has the builder's ID.
as_root=(--owner=0 --group=0)
[[ $(tar --version) == *bsdtar* ]] && as_root=(--uid 0 --gid 0 --no-xattrs)

(cd .. && go run ./packaging/notices "$@") >"$dist/build/THIRD_PARTY_NOTICES"

# Packages of one commit are the same bytes, whoever builds them and when.
export LC_ALL=C TZ=UTC
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}
stamp=$(date -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M.%S 2>/dev/null || date -r "$SOURCE_DATE_EPOCH" +%Y%m%d%H%M.%S)

archive() {
  local os=$1 arch=$2 name="penstock_${version}_$1_$2"
  rm -rf "$dist/build/$name"
  mkdir -p "$dist/build/$name"
  cp -R ../docs "$dist/build/THIRD_PARTY_NOTICES" "$dist/build/$name"
  chmod -R u=rwX,go=rX "$dist/build/$name"
  install -m 755 "$dist/build/$os/$arch/penstock" "$dist/build/$name"
  install -m 644 worker.properties "$dist/build/$name"
  (
    cd "$dist/build"
    find "$name" -exec touch -t "$stamp" {} +
    find "$name" | sort | tar -cf - --format=ustar "${as_root[@]}" --numeric-owner --no-recursion -T - | gzip -n >"$dist/$name.tar.gz"
  )
  made+=("$name.tar.gz")
}

deb() {
  local arch=$1 root="$dist/build/deb-$1" name="penstock_${version}_$1.deb"
  rm -rf "$root"
  mkdir -p "$root"/{DEBIAN,etc/penstock,usr/bin,usr/lib/systemd/system,usr/share/doc}
  install -m 755 "$dist/build/linux/$arch/penstock" "$root/usr/bin"
  install -m 640 worker.properties "$root/etc/penstock"
  install -m 644 penstock.service "$root/usr/lib/systemd/system"
  cp -R ../docs "$root/usr/share/doc/penstock"
  cp "$dist/build/THIRD_PARTY_NOTICES" "$root/usr/share/doc/penstock"
  chmod -R u=rwX,go=rX "$root/usr/share/doc"
  install -m 755 deb/{postinst,prerm,postrm} "$root/DEBIAN"
  echo /etc/penstock/worker.properties >"$root/DEBIAN/conffiles"
  # 1.2.0-3-gabc is three commits after 1.2.0; any other suffix comes before it.
  local ordered size
  size=$(($(find "$root" -type f -exec cat {} + | wc -c) / 1024))
  ordered=$(sed -E 's/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/g' <<<"$version")
  sed -e "s/@VERSION@/$ordered/" -e "s/@ARCH@/$arch/" -e "s/@SIZE@/$size/" deb/control >"$root/DEBIAN/control"
  find "$root" -exec touch -t "$stamp" {} +
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/$name" >/dev/null
  made+=("$name")
}

for platform; do
  archive "${platform%/*}" "${platform#*/}"
  if [[ $platform == linux/* ]]; then deb "${platform#*/}"; fi
done

cd "$dist"
rm -r build
checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
"${checksum[@]}" "${made[@]}" | tee SHA256SUMS
