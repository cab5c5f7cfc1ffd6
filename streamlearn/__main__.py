from streamlearn.cli import main

main(prog_name="streamlearn")
