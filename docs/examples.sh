# For the hidden setups of the manual's examples; see regenerate.py.

# use NAME [FILE]: copy a store that several pages read, to hessflow.db or FILE.
# The function store_NAME makes it, once.
use() {
    if [ ! -f "$CACHE/$1.db" ]; then
        mkdir -p "$CACHE" "$HOME/$1"
        (cd "$HOME/$1" && "store_$1" && mv hessflow.db "$CACHE/$1.db")
    fi
    cp "$CACHE/$1.db" "${2:-hessflow.db}"
}

store_demo() {
    hessflow demo
}

ammonia_steps() {
    cat > ammonia.txt <<END
temperature = 700
pressure N2 = 25
pressure H2 = 75
pressure NH3 = 1

N2(g) + * -> N2*
N2* + * -> TS -> 2 N*
H2(g) + 2* -> TS -> 2 H*
N* + H* -> TS -> NH* + *
NH* + H* -> TS -> NH2* + *
NH2* + H* -> TS -> NH3* + *
NH3* -> NH3(g) + *
END
}

store_ammonia() {
    ammonia_steps
    # Some saddles are not found on nickel, which the pages show.
    hessflow study ammonia.txt --slab 'Ru(0001) 2x2' --slab 'Ni(111) 2x2' -p sevennet:7net-0 || true
}

co_steps() {
    cat > co.txt <<END
temperature = 600
pressure CO = 0.01
pressure O2 = 0.2
pressure CO2 = 0.01

O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
END
}

store_co() {
    co_steps
    hessflow study co.txt --slab 'Pt(111) 2x2x3' -p sevennet:7net-0
}

# first_id [FILTER...]: the id of the first result that `hessflow list` finds.
first_id() {
    hessflow list --json "$@" | python -c 'import json, sys; print(json.load(sys.stdin)[0]["id"])'
}
