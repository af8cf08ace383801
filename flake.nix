{
  description = "Parallel shape inference for distributed training";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      forEachSystem = make:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make system nixpkgs.legacyPackages.${system});

      common = {
        pname = "shardwise";
        version = builtins.head (builtins.match ".*\n  VERSION ([0-9.]+)\n.*" (builtins.readFile ./CMakeLists.txt));
        src = self;
      };
      meta = {
        description = "Parallel shape inference for distributed training";
        license = nixpkgs.lib.licenses.asl20;
      };

      # nixpkgs keeps version 3 under a name of its own until that becomes the default.
      nanobind = pythonPackages: pythonPackages.nanobind_3 or pythonPackages.nanobind;
    in
    {
      packages = forEachSystem (system: pkgs: {
        default = pkgs.stdenv.mkDerivation (common // {
          nativeBuildInputs = with pkgs; [ cmake ninja ];
          buildInputs = with pkgs; [ cli11 libhwy onnx openmpi protobuf ];
          propagatedBuildInputs = with pkgs; [ fmt nlohmann_json rapidcheck tl-expected ];
          cmakeFlags = [ "-DSHARDWISE_PRECOMPILE=ON" "-DSHARDWISE_WITH_CUDA=OFF" ];
          meta = meta // { mainProgram = "shardwise"; };
        });

        python = pkgs.python3Packages.buildPythonPackage (common // {
          pyproject = true;
          build-system = with pkgs.python3Packages; [ cmake ninja scikit-build-core ] ++ [ (nanobind pkgs.python3Packages) ];
          # scikit-build-core runs CMake itself.
          dontUseCmakeConfigure = true;
          buildInputs = with pkgs; [ fmt libhwy nlohmann_json tl-expected ];
          optional-dependencies.torch = [ pkgs.python3Packages.torch ];
          pythonImportsCheck = [ "shardwise" ];
          inherit meta;
        });
      });

      checks = forEachSystem (system: pkgs:
        let
          python = pkgs.python3.withPackages (packages: [ (nanobind packages) packages.mypy packages.pytest ]);
        in
        {
          inherit (self.packages.${system}) python;

          default = self.packages.${system}.default.overrideAttrs (package: {
            nativeBuildInputs = package.nativeBuildInputs ++ [ python ];
            buildInputs = package.buildInputs ++ [ pkgs.doctest ];
            # The manual's test runs these scripts, and the sandbox has no /usr/bin/env.
            postPatch = "patchShebangs scripts";
            cmakeFlags = package.cmakeFlags ++ [
              "-DSHARDWISE_BUILD_TESTS=ON"
              "-DSHARDWISE_BUILD_PYTHON=ON"
              "-DPython_EXECUTABLE=${python.interpreter}"
              "-DPython3_EXECUTABLE=${python.interpreter}"
              # The sandbox has no network for mpirun.
              "-DSHARDWISE_WITH_MPI=OFF"
            ];
            doCheck = true;
            # The tests with this label compare with the very versions in requirements-dev.txt.
            checkPhase = "ctest --no-tests=error --label-exclude frameworks";
          });
        });

      devShells = forEachSystem (system: pkgs: {
        default = pkgs.mkShell {
          inputsFrom = [ self.checks.${system}.default ];
          packages = with pkgs; [ clang-tools gbenchmark ruff ];
        };
      });
    };
}
