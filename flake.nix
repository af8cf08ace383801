{
  description = "Parallel shape inference for distributed training";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      forEachSystem = make:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make system nixpkgs.legacyPackages.${system});
    in
    {
      packages = forEachSystem (system: pkgs: {
        default = pkgs.stdenv.mkDerivation {
          pname = "shardwise";
          version = "0.1.0";
          src = self;
          nativeBuildInputs = with pkgs; [ cmake ninja ];
          buildInputs = with pkgs; [ cli11 libhwy onnx openmpi protobuf ];
          propagatedBuildInputs = with pkgs; [ fmt nlohmann_json rapidcheck tl-expected ];
          cmakeFlags = [ "-DSHARDWISE_WITH_CUDA=OFF" ];
          meta = {
            description = "Parallel shape inference for distributed training";
            license = pkgs.lib.licenses.asl20;
            mainProgram = "shardwise";
          };
        };
      });

      checks = forEachSystem (system: pkgs: {
        default = self.packages.${system}.default.overrideAttrs (package: {
          nativeBuildInputs = package.nativeBuildInputs ++ [ pkgs.python3 ];
          buildInputs = package.buildInputs ++ [ pkgs.doctest ];
          # The sandbox has no network for mpirun.
          cmakeFlags = package.cmakeFlags ++ [ "-DSHARDWISE_BUILD_TESTS=ON" "-DSHARDWISE_WITH_MPI=OFF" ];
          doCheck = true;
        });
      });

      devShells = forEachSystem (system: pkgs: {
        default = pkgs.mkShell {
          inputsFrom = [ self.checks.${system}.default ];
          packages = with pkgs; [ clang-tools gbenchmark mypy ruff ];
        };
      });
    };
}
