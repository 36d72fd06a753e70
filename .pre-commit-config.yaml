# They run the tools of the `dev` extra. Set them up with: pip install pre-commit && pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: import-contracts
        name: import contracts
        entry: lint-imports
        language: system
        files: ^(reidrt/|pyproject.toml)
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^reidrt/
        pass_filenames: false
