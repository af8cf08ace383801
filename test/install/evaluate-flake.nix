# Evaluates every output of the flake against a stand-in for nixpkgs, which builds nothing. It has only the names that
# were looked up in nixpkgs' source, so look a new one up before adding it here.
let
  genAttrs = names: make: builtins.listToAttrs (map (name: { inherit name; value = make name; }) names);
  stubs = names: genAttrs names (name: name);
  mkDerivation = attrs: attrs // { overrideAttrs = change: mkDerivation (attrs // change attrs); };

  python3Packages = stubs [ "cmake" "mypy" "nanobind_3" "ninja" "pytest" "scikit-build-core" "torch" ] // {
    buildPythonPackage = mkDerivation;
  };
  pkgs = stubs [
    "clang-tools" "cli11" "cmake" "doctest" "fmt" "gbenchmark" "libhwy" "ninja" "nlohmann_json" "onnx" "openmpi"
    "protobuf" "rapidcheck" "ruff" "tl-expected"
  ] // {
    inherit python3Packages;
    stdenv = { inherit mkDerivation; };
    mkShell = mkDerivation;
    python3.withPackages = choose: { packages = choose python3Packages; interpreter = "python"; };
  };
  nixpkgs = {
    lib = { inherit genAttrs; licenses = stubs [ "asl20" ]; };
    legacyPackages = genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: pkgs);
  };

  self = (import ../../flake.nix).outputs { inherit self nixpkgs; };
in
builtins.deepSeq self self.packages.x86_64-linux.python.version
